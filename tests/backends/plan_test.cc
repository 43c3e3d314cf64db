// Properties of CPU plans other than their results.

#include <atomic>
#include <cstdlib>

#include "base/numeric.h"
#include "harness.h"
#include "support/errors.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

void* operator new(size_t size) {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return operator new(size);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

/// A stem, a residual block, a depthwise layer, a pool and a classifier.
void BuildNetwork(TestGraph& g) {
  const Value stem = g.Conv(g->ToChannelsLast(g.Input({1, 3, 32, 32})), 64, SquareWindow(3, 2, 1));
  const Value block =
      g->Binary(op::Binary::Kind::kAdd,
                g.Conv(g.Conv(stem, 64, SquareWindow(3, 1, 1)), 64, SquareWindow(1)), stem);
  const Value depthwise =
      g->Unary(op::Unary::Kind::kGelu, g.Conv(block, 64, SquareWindow(3, 1, 1), 64));
  const Value pooled = g->Add(op::Reduce{op::Reduce::Kind::kMean, {1, 2}}, {depthwise});
  g.Output(g->Add(op::Softmax{1}, {g.Dense(g->Reshape(pooled, {1, 64}), 10)}));
}

TEST(Plan, RunsWithoutAllocating) {
  TestGraph g;
  BuildNetwork(g);
  WeightStore weights;
  ThreadPool thread_pool(2);
  const auto plan = FindBackend("cpu")->MakePlan(g.graph(), thread_pool.size(), weights);
  std::vector outputs = {Tensor(DType::kFloat32, {1, 10})};
  plan->Run(g.inputs(), outputs, thread_pool, nullptr);
  const int64_t before = allocations;
  plan->Run(g.inputs(), outputs, thread_pool, nullptr);
  EXPECT_GT(before, 0);
  EXPECT_EQ(allocations, before);
}

TEST(Plan, IsDeterministicForEachCoreCount) {
  TestGraph g;
  BuildNetwork(g);
  EXPECT_TRUE(MatchesReference(g));
  for (const int cores : {2, 5, 16}) {
    const Tensor result = g.Run("cpu", cores)[0];
    EXPECT_EQ(ComputeRelativeError(g.Run("cpu", cores)[0], result), 0);
    EXPECT_LT(ComputeRelativeError(result, g.Run("cpu", 1)[0]), kTolerance);
  }
}

TEST(Plan, TensorsThatExceedTheCacheAreComputedInRowTiles) {
  TestGraph g;
  const Value wide = g.Conv(g.Input({2, 120, 100, 4}), 96, SquareWindow(1));
  g.Output(g.Conv(g.Conv(wide, 96, SquareWindow(3, 2, 1), 96), 8, SquareWindow(1)));
  EXPECT_THAT(
      g.GetKernelLabels(),
      ::testing::AllOf(::testing::SizeIs(3), ::testing::Each(::testing::EndsWith("row tiles"))));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Plan, ProducersWriteDirectlyIntoAConcatenation) {
  TestGraph g;
  const Value x = g.Input({1, 6, 6, 8});
  const Value inner =
      g->Add(op::Concat{3}, {g.Conv(x, 5, SquareWindow(1)), g.Conv(x, 9, SquareWindow(1))});
  g.Output(g->Add(op::Concat{3}, {inner, g.Conv(inner, 3, SquareWindow(1))}));
  EXPECT_THAT(g.GetKernelLabels(), ElementsAre("gemm", "gemm", "gemm"));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Plan, ConcatenationsOfTheSameInputsShareABuffer) {
  TestGraph g;
  std::vector<Value> inputs = {g.Conv(g.Input({2, 6, 6, 8}), 5, SquareWindow(1))};
  for (int i = 0; i < 3; ++i)
    inputs.push_back(g.Conv(g->Add(op::Concat{3}, inputs), 3 + i, SquareWindow(1)));
  g.Output(g.Conv(g->Add(op::Concat{3}, inputs), 4, SquareWindow(1)));
  EXPECT_THAT(g.GetKernelLabels(), ::testing::Each("gemm"));
  g.Output(g.Conv(g->Add(op::Concat{3}, {inputs[0], inputs[2]}), 4, SquareWindow(1)));
  g.Output(g->Add(op::Concat{3}, {inputs[2], inputs[1]}));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Plan, ShufflesAreOneCopy) {
  for (const int64_t count : {2, 3, 4, 5}) {
    TestGraph g;
    const Value x = g.Input({2, 5, 19, count * count * 17});
    const Value groups = g->Reshape(x, {2, 5, 19, count, count * 17});
    g.Output(g->Reshape(g->Transpose(groups, {0, 1, 2, 4, 3}), x.dims()));
    const Value cells = g->Reshape(x, {2, 5, 19, 17, count, count});
    g.Output(g->Reshape(g->Transpose(cells, {0, 3, 1, 4, 2, 5}), {2, 17, 5 * count, 19 * count}));
    const Value larger =
        g->Reshape(g->Transpose(cells, {0, 1, 4, 2, 5, 3}), {2, 5 * count, 19 * count, 17});
    g.Output(g->Add(op::Concat{3}, {larger, g.Conv(larger, 3, SquareWindow(1))}));
    EXPECT_THAT(g.GetKernelLabels(), ::testing::SizeIs(4));
    EXPECT_TRUE(MatchesReference(g));
  }
}

TEST(Plan, AttentionReadsAndWritesItsHeadsInPlace) {
  TestGraph g;
  const Value projected = g->Transpose(
      g->Reshape(g.Dense(g.Input({2, 30, 24}), 72), {2, 30, 3, 4, 6}), {2, 0, 3, 1, 4});
  const auto get_projection = [&](int index) {
    return g->Reshape(g->Slice(projected, 0, index, 1), {2, 4, 30, 6});
  };
  const Value heads =
      g->Add(op::Attention{0.4F}, {get_projection(0), get_projection(1), get_projection(2)});
  g.Output(g.Dense(g->Reshape(g->Transpose(heads, {0, 2, 1, 3}), {2, 30, 24}), 24));
  EXPECT_THAT(g.GetKernelLabels(), ElementsAre("gemm", "attention", "gemm"));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Plan, StoredWeightsAvoidReadingTheConstants) {
  const auto backend = FindBackend("cpu");
  TestGraph g;
  g.Output(g.Dense(g.Input({3, 20}), 10));
  WeightStore first;
  const auto plan = backend->MakePlan(g.graph(), 1, first);

  // The same graph, but any read of a constant fails.
  Graph damaged = g.graph().Clone();
  const Value weights = damaged.outputs()[0]->input(0).input(1);
  op::Constant unreadable = *weights.As<op::Constant>();
  const Tensor noise = MakeRandomTensor(DType::kFloat32, {10, 20}, 99);
  unreadable.data = Blob(noise.bytes(), nullptr, unreadable.data.checksum(), "file");
  damaged.Replace(weights, Builder(damaged, weights.node()).Add(unreadable));

  WeightStore stored(first.GetLiveEntries());
  EXPECT_NE(backend->MakePlan(damaged, 4, stored), nullptr);
  WeightStore empty;
  EXPECT_THAT([&] { backend->MakePlan(damaged, 4, empty); }, FailsWith<ModelError>("damaged"));
}

TEST(Targets, AnyMachinePlansForAnyCpu) {
  TestGraph g;
  BuildNetwork(g);
  std::set<std::string> packings;
  for (const char* name : {"x86-64", "haswell", "cascadelake", "neoverse-n1"}) {
    WeightStore weights;
    const auto backend = FindBackend(name);
    const auto plan = backend->MakePlan(g.graph(), 1, weights);
    EXPECT_EQ(weights.GetLiveEntries().size(),
              7);  // Five layers, and two buffers of zeros for padding.
    packings.insert(backend->packing());
  }
  EXPECT_EQ(packings.size(), 4);
  EXPECT_THAT([] { FindBackend("pentium"); }, FailsWith<InputError>("pentium", "haswell"));
}

}  // namespace
}  // namespace catamount::testing
