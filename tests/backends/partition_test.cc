// Partitioning a graph between a device and its host.

#include <random>

#include "backends/executable.h"
#include "base/numeric.h"
#include "graph/interpreter.h"
#include "random_graph.h"

namespace catamount::testing {
namespace {

/// Such as "gpu: a b, cpu: c".
std::string FormatPartition(const Graph& graph, const Backend& backend) {
  std::string text;
  for (const Segment& segment : PartitionGraph(graph, &backend).segments) {
    text += fmt::format("{}{}:", text.empty() ? "" : ", ",
                        segment.backend != nullptr ? segment.backend->device() : "reference");
    for (const Node& node : segment.graph.nodes()) text += IsLayer(node) ? " " + node.name() : "";
  }
  return text;
}

/// a, then b and c in parallel, then d.
void BuildDiamond(TestGraph& g, int64_t side) {
  const auto conv = [&](const char* name, Value x) {
    g->set_name(name);
    return g.Conv(x, 64, SquareWindow(3, 1, 1));
  };
  const Value a = conv("a", g.Input({1, side, side, 64}));
  g->set_name("b");
  const Value b = g->Add(op::Lrn{}, {a});
  const Value c = conv("c", a);
  g->set_name("d");
  g.Output(conv("e", g->Binary(op::Binary::Kind::kAdd, b, c)));
}

TEST(Partition, SplitsADiamondWithoutACycle) {
  TestGraph g;
  BuildDiamond(g, 56);
  EXPECT_EQ(FormatPartition(g.graph(), *FindBackend("gpu")), "gpu: a b c d e");
  EXPECT_EQ(FormatPartition(g.graph(), *gpu::MakeBackend("gpu", {"LRN"})),
            "gpu: a c, cpu: b, gpu: d e");
  EXPECT_EQ(FormatPartition(g.graph(), *gpu::MakeBackend("gpu", {"a", "add"})),
            "cpu: a, gpu: b c, cpu: d, gpu: e");
  EXPECT_EQ(PartitionGraph(g.graph(), gpu::MakeBackend("gpu", {"b"}).get()).segments[1].reasons[0],
            "CompileOptions::on_cpu names it");
}

TEST(Partition, SegmentCheaperThanItsTransferStaysOnTheHost) {
  TestGraph g;
  BuildDiamond(g, 2);
  const auto backend = gpu::MakeBackend("gpu", {"b"});
  EXPECT_EQ(FormatPartition(g.graph(), *backend), "gpu: a c, cpu: b d e");
  EXPECT_THAT(PartitionGraph(g.graph(), backend.get()).segments[1].reasons[1],
              ::testing::HasSubstr("transfer"));
  EXPECT_EQ(FormatPartition(g.graph(), *FindBackend("gpu")), "gpu: a b c d e");
}

TEST(Partition, NodeWithoutAKernelIsInterpreted) {
  TestGraph g;
  g->set_name("dense");
  const Value scores = g.Dense(g.Input({2, 8}), 8);
  g->set_name("best");
  g.Output(g->AddNode(op::TopK{1, 3}, {scores}).result(1));
  const auto backend = FindBackend("cuda");
  EXPECT_EQ(FormatPartition(g.graph(), *backend), "gpu: dense, reference: best");
  EXPECT_EQ(PartitionGraph(g.graph(), backend.get()).segments[1].reasons[0],
            "it has no GPU kernel");
}

Graph CloneWithUniqueNames(const Graph& graph) {
  Graph copy;
  std::map<const Node*, const Node*> copies;
  for (const Node& node : graph.nodes()) {
    std::vector<Value> operands = node.inputs();
    for (Value& operand : operands) operand = copies.at(&operand.node())->result();
    copies[&node] = &copy.Append(std::to_string(copies.size()), node.op(), operands);
  }
  return copy;
}

TEST(Partition, RandomPartitionsMatchTheReference) {
  if (GetTestDevice().empty()) GTEST_SKIP() << "CATAMOUNT_TEST_DEVICE is not set";
  size_t max_segment_count = 0;
  for (int seed = 0; seed < GetRandomGraphCount(8); ++seed) {
    const RandomGraph random(1000 + seed);
    const Graph graph = CloneWithUniqueNames(random.graph().graph());
    std::mt19937 engine(seed);
    std::vector<std::string> on_cpu;
    for (const Node& node : graph.nodes()) {
      if (engine() % 3 == 0) on_cpu.push_back(node.name());
    }
    const auto backend = gpu::MakeBackend(GetTestDevice(), on_cpu, {.ignore_transfer_cost = true});
    max_segment_count =
        std::max(max_segment_count, PartitionGraph(graph, backend.get()).segments.size());
    ThreadPool thread_pool(2);
    WeightStore weights;
    const std::vector<Tensor>& inputs = random.graph().inputs();
    const auto actual =
        Executable(graph, {}, backend.get(), 2, weights).Run(inputs, thread_pool, nullptr);
    const auto expected = Interpret(graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_LE(ComputeRelativeError(actual[i], expected[i]), kModelTolerance)
          << FormatPartition(graph, *backend) << "\n"
          << ToString(graph);
    }
  }
  EXPECT_GE(max_segment_count, 4);
}

}  // namespace
}  // namespace catamount::testing
