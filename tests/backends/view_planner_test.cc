// The planning that the back ends share: storage assignment, view lowering and buffer liveness.

#include "backends/view_planner.h"

#include <random>

#include "harness.h"
#include "support/errors.h"

namespace catamount::testing::view_planner {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

/// Lowers every node of a graph, and records the layers that need a copy.
class RecordingPlanner final : public ViewPlanner {
 public:
  explicit RecordingPlanner(const Graph& graph, const StoragePolicy& policy = nullptr,
                            int64_t max_element_count = 1000)
      : ViewPlanner(graph, policy, max_element_count) {
    for (const Node& node : graph.nodes()) {
      if (IsLayer(node)) LowerRegion(node, node.result(), [&] { AllocateOutput(node.result()); });
    }
    buffers = FinishBuffers();
  }

  std::vector<Buffer> buffers;
  std::vector<std::string> copying_layers;

 private:
  View AddGraphConstant(Value value) override { return AddBuffer(value, Buffer::Kind::kConstant); }
  void EmitCopy(const View& /*from*/, const View& /*to*/) override {
    copying_layers.push_back(layer_name());
  }
};

Value AddRelu(TestGraph& g, Value x) { return g->Add(op::Clamp{}, {x}); }

TEST(StorageAssignment, OnlyValuesBetweenHalfLayersThatThePolicyAllowsAre16Bit) {
  TestGraph g;
  g.set_precision(op::Precision::kHalf);
  const Value first = g.Dense(g.Input({2, 8}), 8);
  const Value activated = AddRelu(g, first);
  const Value second = g.Dense(activated, 8);
  g.set_precision(op::Precision::kFloat32);
  g.Output(g.Dense(second, 8));

  const auto allow_fp16 = [](Value) { return StorageType::kFloat16; };
  EXPECT_THAT(AssignStorageTypes(g.graph(), allow_fp16),
              UnorderedElementsAre(Pair(first, StorageType::kFloat16),
                                   Pair(activated, StorageType::kFloat16)));
  const auto allow_one = [&](Value value) {
    return value == activated ? StorageType::kScaledInt16 : StorageType::kFloat32;
  };
  EXPECT_THAT(AssignStorageTypes(g.graph(), allow_one),
              ElementsAre(Pair(activated, StorageType::kScaledInt16)));
  EXPECT_THAT(AssignStorageTypes(g.graph(), nullptr), IsEmpty());

  RecordingPlanner planner(g.graph(), allow_fp16);
  EXPECT_EQ(planner.buffers[planner.GetView(activated).buffer].size_bytes, 2 * 8 * 2);
  EXPECT_EQ(planner.buffers[planner.GetView(second).buffer].size_bytes, 2 * 8 * 4);
}

TEST(ViewPlanner, ProducersWriteDirectlyIntoConcatenationsAndOutputs) {
  TestGraph g;
  const Value x = g.Input({2, 3});
  const Value right = AddRelu(g, x);
  const Value left = g->Unary(op::Unary::Kind::kExp, x);
  g.Output(g->Reshape(g->Add(op::Concat{1}, {left, right}), {12}));
  RecordingPlanner planner(g.graph());
  EXPECT_THAT(planner.copying_layers, IsEmpty());
  const View view = planner.GetView(right);
  EXPECT_EQ(planner.buffers[view.buffer].kind, Buffer::Kind::kOutput);
  EXPECT_EQ(view.offset, 3);
  EXPECT_EQ(view.strides, (Shape{6, 1}));
}

TEST(ViewPlanner, OnlyAReshapeThatStridesCannotExpressCopies) {
  TestGraph g;
  const Value transposed = g->Transpose(g.Input({4, 6}), {1, 0});
  g->set_name("split");
  g.Output(AddRelu(g, g->Reshape(transposed, {2, 3, 4})));
  g->set_name("flatten");
  g.Output(AddRelu(g, g->Reshape(transposed, {24})));
  EXPECT_THAT(RecordingPlanner(g.graph()).copying_layers, ElementsAre("flatten"));
}

TEST(ViewPlanner, RejectsATensorAboveTheElementLimit) {
  TestGraph g;
  g->set_name("wide");
  g.Output(g.Dense(g.Dense(g.Input({4, 2}), 30), 2));
  EXPECT_THAT([&] { RecordingPlanner(g.graph(), nullptr, 100); },
              FailsWith<ModelError>("layer 'wide'", "4x30", "limit of 100"));
}

TEST(PlanArena, LiveBuffersAreAlignedAndNeverOverlap) {
  constexpr int kBufferCount = 40;
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    // Step i writes buffer i and reads an earlier one.
    std::vector<Buffer> buffers(kBufferCount);
    std::vector<BufferUses> steps(kBufferCount);
    std::vector<int> last_use(kBufferCount);
    for (int i = 0; i < kBufferCount; ++i) {
      buffers[i].size_bytes = 1 + static_cast<int64_t>(random() % 8) * 50;
      steps[i].writes = {last_use[i] = i};
      if (i > 0) last_use[steps[i].reads.emplace_back(random() % i)] = i;
    }
    const int64_t arena_bytes = PlanArena(buffers, steps, {64, int64_t{round % 2} * 500});
    const auto get_end = [&](int i) { return buffers[i].arena_offset + buffers[i].size_bytes; };
    for (int i = 0; i < kBufferCount; ++i) {
      ASSERT_EQ(buffers[i].arena_offset % 64, 0);
      ASSERT_LE(get_end(i), arena_bytes);
      for (int j = i + 1; j <= last_use[i]; ++j) {
        ASSERT_TRUE(get_end(i) <= buffers[j].arena_offset || get_end(j) <= buffers[i].arena_offset)
            << "buffers " << i << " and " << j << " in round " << round;
      }
    }
  }
}

TEST(PlanArena, ReusesMemoryInPlaceOnlyAtTheLastUse) {
  std::vector<Buffer> buffers(2, {.size_bytes = 64});
  std::vector<BufferUses> steps = {{.writes = {0}},
                                   {.reads = {0}, .writes = {1}, .may_overwrite = 0}};
  EXPECT_EQ(PlanArena(buffers, steps, {}), 64);
  steps.push_back({.reads = {0}});
  EXPECT_EQ(PlanArena(buffers, steps, {}), 128);
}

TEST(PlanArena, ReservesFreedBlocksForBuffersOfTheSameSize) {
  std::vector<Buffer> buffers = {{.size_bytes = 64}, {.size_bytes = 32}, {.size_bytes = 64}};
  const std::vector<BufferUses> steps = {{.writes = {0}}, {.writes = {1}}, {.writes = {2}}};
  EXPECT_EQ(PlanArena(buffers, steps, {}), 64);
  EXPECT_EQ(PlanArena(buffers, steps, {.same_size_reuse_bytes = 128}), 96);
  EXPECT_EQ(buffers[2].arena_offset, buffers[0].arena_offset);
}

}  // namespace
}  // namespace catamount::testing::view_planner
