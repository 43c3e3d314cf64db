// Segments, the plan cache, and running on arrays.
#include <malloc.h>

#include <random>
#include <thread>

#include "graphs.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using Kind = op::Binary::Kind;

class PlanCacheTest : public ::testing::Test {
 protected:
  Model MakeFakeModel(const Graph& graph, const Artifact& rest = {}) {
    return MakeModel(MakeArtifact(graph.Clone(), rest), backend);
  }

  /// Each segment as "back end: layer layer".
  std::vector<std::string> DescribeSegments(const Graph& graph) {
    std::vector<std::string> lines;
    for (const SegmentInfo& segment : MakeFakeModel(graph).Describe().segments) {
      lines.push_back(segment.backend + ":");
      for (const LayerInfo& layer : segment.layers) lines.back() += " " + layer.name;
    }
    return lines;
  }

  std::shared_ptr<FakeBackend> backend = std::make_shared<FakeBackend>();
  const Dim n = Dim::Symbol("n");
  const Dim h = Dim::Symbol("h");
  const Dim w = Dim::Symbol("w");
  Graph graph;
  Builder b{graph};
};

TEST_F(PlanCacheTest, ASupportedGraphIsOneSegment) {
  EXPECT_THAT(DescribeSegments(BuildConvNet(n, h, w)), ElementsAre("fake:  conv relu mean mean"));
}

TEST_F(PlanCacheTest, UnsupportedBranchesShareASegment) {
  const auto layer = [&](const char* name, Value left, Value right) {
    b.set_name(name);
    return b.Binary(Kind::kSub, left, right);
  };
  const Value shared = b.Constant(MakeNoise({1, 3}));
  const Value stem = layer("stem", b.Input("x", MakeFloatType({n, 3})), shared);
  const Value left = layer("left", layer("odd1", stem, shared), shared);
  const Value right = layer("right", layer("odd2", shared, stem), stem);
  b.Output("y", layer("join", left, right));
  backend->unsupported = {"odd1", "odd2"};
  EXPECT_THAT(DescribeSegments(graph),
              ElementsAre("fake: stem", "reference: odd1 odd2", "fake: left right join"));
  ExpectComputes(MakeFakeModel(graph), graph, MakeNoise({2, 3}));
}

TEST_F(PlanCacheTest, AnyPartitionOfARandomGraphGivesTheSameResult) {
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    graph = Graph();
    b = Builder(graph);
    backend->unsupported.clear();
    std::vector<Value> values = {b.Input("x", MakeFloatType({n})), b.Constant(MakeNoise({1}))};
    const auto pick_value = [&] { return values[random() % values.size()]; };
    for (int i = 0; i < 12; ++i) {
      b.set_name(std::to_string(i));
      values.push_back(b.Add(op::Binary{Kind::kSub}, {pick_value(), pick_value()}));
      if (random() % 3 == 0) backend->unsupported.insert(std::to_string(i));
      if (random() % 3 == 0) b.Output(fmt::format("y{}", i), pick_value());
    }
    ExpectComputes(MakeFakeModel(graph), graph, MakeNoise({5}));
  }
}

TEST_F(PlanCacheTest, EveryOperatorRunsThroughSegments) {
  graph = BuildEveryOperatorGraph();
  const Model model = MakeFakeModel(graph);
  for (int seed = 1; seed < 5; ++seed)
    ExpectComputes(model, graph, MakeNoise({2, seed, 6, 4}, seed));
}

TEST_F(PlanCacheTest, DataDependentSizesNeedNoNewPlan) {
  const Value x = b.Input("x", MakeFloatType({16}));
  b.set_name("relu");
  const Value positive = b.Add(op::Clamp{}, {x});
  b.set_name("find");
  const Value found = b.Add(op::NonZero{"count"}, {positive});
  b.set_name("count");
  const Value count = b.Add(op::Sizes{{found.dims()[1]}});
  b.set_name("square");
  b.Output("squared", b.Binary(Kind::kMul, count, count));
  backend->unsupported = {"relu"};
  EXPECT_THAT(DescribeSegments(graph), ElementsAre("reference: relu find count", "fake: square"));
  backend->unsupported = {};
  EXPECT_THAT(DescribeSegments(graph),
              ElementsAre("fake: relu", "reference: find count", "fake: square"));

  const Model model = MakeFakeModel(graph);
  for (int seed = 0; seed < 20; ++seed) ExpectComputes(model, graph, MakeNoise({16}, seed));
  EXPECT_EQ(backend->plan_count, 2);
}

TEST_F(PlanCacheTest, OutputsAliasNoInputConstantOrOtherOutput) {
  const Tensor weights = MakeNoise({2, 3}, 1);
  const Value x = b.Input("x", MakeFloatType({2, 3}));
  const Value constant = b.Constant(weights);
  const Value sum = b.Binary(Kind::kAdd, x, constant);
  b.set_name("view");
  for (const Value value : {x, constant, sum, sum, b.Reshape(x, {6}), b.Reshape(sum, {6}), x}) {
    b.Output(fmt::format("y{}", graph.outputs().size()), value);
  }
  backend->unsupported = {"view"};
  const Tensor input = MakeNoise({2, 3});
  for (const Model& model : {MakeFakeModel(graph), MakeModel(MakeArtifact(graph.Clone()))}) {
    ExpectComputes(model, graph, input);
    std::set<const void*> addresses = {input.bytes().data(), weights.bytes().data()};
    const std::vector<Tensor> outputs = model.Run(input);
    for (const Tensor& output : outputs) {
      EXPECT_TRUE(addresses.insert(output.bytes().data()).second);
    }
  }
}

TEST_F(PlanCacheTest, PlansAndPackedWeightsAreBoundedOverManyShapes) {
  b.Output("y", b.Binary(Kind::kMul, b.Input("x", MakeFloatType({h, w})), 2.0));
  const Model model = MakeFakeModel(graph);
  std::mt19937 random(1);
  const auto random_length = [&] { return static_cast<int64_t>(2 + random() % 30); };
  const Tensor data = MakeNoise({32 * 32});
  for (int i = 0; i < 2000; ++i) {
    model.Run(
        Tensor::Borrow(DType::kFloat32, {random_length(), random_length()}, data.bytes().data()));
    const int before = backend->plan_count;
    model.Run(MakeNoise({1, 1}));
    ASSERT_EQ(backend->plan_count - before, i == 0 ? 1 : 0)
        << "the most recently used plan was evicted";
  }
  EXPECT_GT(backend->plan_count, 1000);
  EXPECT_EQ(backend->CountLivePlans(), PlanCache::kMaxPlans);
  EXPECT_EQ(backend->packed_weight_count, 1);
  EXPECT_EQ(model.impl().plan_cache().PackedWeights().size(), 1);
}

TEST_F(PlanCacheTest, MemoryAndMappingsAreBoundedOnTheCpu) {
  const Model model = MakeModel(MakeArtifact(BuildConvNet(1, h, w)), FindBackend("cpu"));
  std::mt19937 random(1);
  const auto random_length = [&] { return static_cast<int64_t>(3 + random() % 60); };
  const Tensor data = MakeNoise({3, 64, 64});
  const auto usage_after = [&](int runs) {
    for (int i = 0; i < runs; ++i) {
      model.Run(Tensor::Borrow(DType::kFloat32, {1, 3, random_length(), random_length()},
                               data.bytes().data()));
    }
    return std::pair(mallinfo2().uordblks, std::ranges::count(ReadFile("/proc/self/maps"), '\n'));
  };
  const auto [early_bytes, early_mappings] = usage_after(2000);
  const auto [bytes, mappings] = usage_after(8000);
  EXPECT_LE(bytes, early_bytes + 200'000);
  EXPECT_LE(mappings, early_mappings + 8);
}

TEST_F(PlanCacheTest, ThreadsShareAModel) {
  graph = BuildConvNet(n, 3, 3);
  const Model model = MakeFakeModel(graph);
  std::vector<std::jthread> threads(3);
  for (int thread = 0; thread < std::ssize(threads); ++thread) {
    threads[thread] = std::jthread([&, thread] {
      for (int i = 1; i <= 20; ++i)
        ExpectComputes(model, graph, MakeNoise({i * 3 - thread, 3, 3, 3}));
    });
  }
}

TEST_F(PlanCacheTest, InvalidShapeErrorNamesTheLayer) {
  graph = BuildConvNet(n, h, w);
  for (const Model& model : {MakeFakeModel(graph), MakeModel(MakeArtifact(graph.Clone()))}) {
    EXPECT_THAT([&] { model.Run(MakeNoise({1, 3, 1, 9})); },
                FailsWith<InputError>("'x' of shape [1, 3, 1, 9]", "layer 'conv'"));
    ExpectComputes(model, graph, MakeNoise({1, 3, 3, 9}));
  }
}

TEST_F(PlanCacheTest, InputsAreCheckedByNameShapeAndType) {
  const Value left = b.Input("b", MakeFloatType({n, 2}));
  b.Output("y", b.Binary(Kind::kSub, left, b.Input("a", MakeFloatType({n, 2}))));
  const Model model = MakeFakeModel(graph);
  const Tensor x = MakeNoise({3, 2}, 1);
  const Tensor y = MakeNoise({3, 2}, 2);
  ExpectSame(model.Run({{"a", y.ConvertedTo(DType::kFloat64)}, {"b", x}}),
             Interpret(graph, std::vector{x, y}));

  const auto run = [&](const NamedTensors& inputs) { return [=] { model.Run(inputs); }; };
  EXPECT_THAT([&] { model.Run(x); }, FailsWith<InputError>("by name", "'b', 'a'"));
  EXPECT_THAT(run({{"a", x}}), FailsWith<InputError>("'b' is missing", "'b', 'a'"));
  EXPECT_THAT(run({{"a", x}, {"b", x}, {"c", x}}), FailsWith<InputError>("'c'", "'b', 'a'"));
  EXPECT_THAT(run({{"a", MakeNoise({4, 2})}, {"b", x}}),
              FailsWith<InputError>("'a'", "[3, 2]", "[4, 2]"));
  EXPECT_THAT(run({{"a", x.ConvertedTo(DType::kUint8)}, {"b", x}}),
              FailsWith<InputError>("'a'", "float32", "uint8"));
}

TEST_F(PlanCacheTest, FixedBatchSizeRunsOtherSizesAsMicroBatches) {
  const Graph dynamic = BuildConvNet(n, h, 4);
  for (const int64_t fixed : {1, 3}) {
    backend->plan_count = 0;
    const Model model = MakeFakeModel(BuildConvNet(fixed, h, 4), {.any_batch = true});
    for (int64_t rows = 1; rows <= 7; ++rows)
      ExpectComputes(model, dynamic, MakeNoise({rows, 3, 5, 4}));
    EXPECT_EQ(backend->plan_count, 1);
    EXPECT_THAT([&] { model.Run(MakeNoise({5, 3, 4, 9})); }, FailsWith<InputError>("[5, 3, 4, 9]"));
    EXPECT_EQ(model.Run(MakeNoise({0, 3, 4, 4})).at(0).shape().front(), 0);
  }
  EXPECT_THAT([&] { MakeFakeModel(BuildConvNet(1, 4, 4)).Run(MakeNoise({2, 3, 4, 4})); },
              FailsWith<InputError>("[1, 3, 4, 4]", "[2, 3, 4, 4]"));
}

TEST_F(PlanCacheTest, SamplesAreSeededAndFollowTheGivenShapes) {
  const Value left = b.Input("a", MakeFloatType({n, h}));
  b.Output("y", b.Binary(Kind::kSub, left, b.Input("b", MakeFloatType({n, h}))));
  const Model model = MakeFakeModel(graph);
  const NamedTensors samples = model.SampleInputs({{"b", {2, 5}}});
  EXPECT_EQ(samples.at("a").shape(), (Shape{2, 5}));
  EXPECT_GT(ComputeRelativeError(samples.at("a"), samples.at("b")), 0);
  ExpectSame(model.Run(samples), model.Run(model.SampleInputs({{"a", {2, 5}}})));

  EXPECT_EQ(MakeFakeModel(BuildConvNet(n, 4, 4)).SampleInputs().at("x").shape(),
            (Shape{1, 3, 4, 4}));
  EXPECT_THAT([&] { model.SampleInputs(); }, FailsWith<InputError>("'a'", "[1, h]", "`shapes`"));
  EXPECT_THAT([&] { model.SampleInputs({{"c", {1}}}); }, FailsWith<InputError>("'a', 'b'"));
  EXPECT_THAT([&] { model.SampleInputs({{"a", {1}}}); }, FailsWith<InputError>("[n, h]"));
}

TEST_F(PlanCacheTest, ProfileCoversInterpretedLayersAndAllMicroBatches) {
  backend->unsupported = {"relu"};
  const Model model = MakeFakeModel(BuildConvNet(1, 4, 4), {.any_batch = true});
  const NamedTensors inputs = model.SampleInputs({{"x", {3, 3, 4, 4}}});
  const std::vector<StepTime> steps = model.Profile(inputs, 4);
  ASSERT_EQ(steps.size(), 3);
  EXPECT_EQ(steps[0].multiply_adds, 300);
  EXPECT_EQ(steps[0].seconds, 1.5);
  EXPECT_EQ(steps[1].layer, "relu");
  EXPECT_EQ(steps[1].kernel, "reference clamp");
  EXPECT_THAT([&] { model.Profile(inputs, 0); }, FailsWith<InputError>("runs"));
}

}  // namespace
}  // namespace catamount::testing
