#include "compiler/batch_analysis.h"

#include <gtest/gtest.h>

#include <random>

#include "base/numeric.h"
#include "support/fake_backend.h"

namespace catamount::testing {
namespace {

using Kind = op::Binary::Kind;

class BatchGraphs : public ::testing::Test {
 protected:
  explicit BatchGraphs(Dim size) : batch(std::move(size)) {}

  /// Starts a new graph whose input has the dimensions [batch, row...].
  Value StartGraph(Dims row) {
    graph = Graph();
    b = Builder(graph);
    row.insert(row.begin(), batch);
    return b.Input("x", {DType::kFloat32, row});
  }

  bool IsIndependent(Value y) {
    b.Output("y", y);
    return HasIndependentRows(graph);
  }

  Value AddWeights(const Shape& shape) {
    return b.Constant(MakeRandomTensor(DType::kFloat32, shape, 1));
  }
  Value AddDense(Value x, int64_t outputs) {
    return b.Add(op::Dense{},
                 {x, AddWeights({outputs, x.dims().back().number()}), AddWeights({outputs})});
  }
  /// Adds `part` to `x`, which broadcasts it over the batch again if a layer has reduced that axis.
  Value AddBroadcast(Value x, Value part) { return b.Binary(Kind::kAdd, x, part); }

  const Dim batch;
  Graph graph;
  Builder b{graph};
};

/// Tests for both static and dynamic batch sizes.
class BatchAnalysis : public BatchGraphs, public ::testing::WithParamInterface<Dim> {
 protected:
  BatchAnalysis() : BatchGraphs(GetParam()) {}
  const Dim n = GetParam();
};

class StaticBatch : public BatchGraphs, public ::testing::WithParamInterface<int64_t> {
 protected:
  StaticBatch() : BatchGraphs(GetParam()) {}
  const int64_t n = GetParam();
};

class DynamicBatch : public BatchGraphs {
 protected:
  DynamicBatch() : BatchGraphs(Dim::Symbol("n")) {}
};

INSTANTIATE_TEST_SUITE_P(Sizes, BatchAnalysis, ::testing::Values(1, 2, 3, Dim::Symbol("n")));
INSTANTIATE_TEST_SUITE_P(Sizes, StaticBatch, ::testing::Values(1, 2, 3));

TEST_F(DynamicBatch, ARowMayNotDependOnTheNumberOfRows) {
  const auto floats = [&](const Op& op) { return b.Cast(b.Add(op), DType::kFloat32); };
  const auto sum = [&](Value x) { return b.Add(op::Reduce{op::Reduce::Kind::kSum, {1}}, {x}); };
  Value x = StartGraph({1});
  EXPECT_FALSE(IsIndependent(b.Binary(Kind::kDiv, x, floats(op::Sizes{{batch}}))));
  x = StartGraph({1});
  EXPECT_FALSE(IsIndependent(AddBroadcast(x, b.Reshape(floats(op::Iota{batch}), {batch, 1}))));
  x = StartGraph({1});
  EXPECT_FALSE(IsIndependent(sum(b.Add(op::Broadcast{{batch, batch}}, {x}))));
  x = StartGraph({1});
  EXPECT_FALSE(
      IsIndependent(AddBroadcast(x, sum(b.Add(op::Broadcast{{1, batch}}, {AddWeights({1, 1})})))));
  EXPECT_FALSE(IsIndependent(sum(StartGraph({batch}))));
  EXPECT_TRUE(IsIndependent(sum(StartGraph({Dim::Symbol("width")}))));
}

TEST_P(BatchAnalysis, AcceptsIntegerLayersUnlessTheScaleDependsOnTheBatch) {
  for (const bool is_dynamic : {false, true}) {
    const Value x = StartGraph({2, 2, 4});
    const Value zero = b.ExpandToRank(b.Scalar(0), 4);
    const Value scale = is_dynamic ? b.Add(op::Reduce{op::Reduce::Kind::kMax, {0, 1, 2, 3}}, {x})
                                   : b.ExpandToRank(b.Scalar(1), 4);
    const auto layer = [&](const Op& op, Value input, const Shape& shape) {
      return b.Add(op, {b.Add(op::Quantize{}, {input, scale, zero}),
                        b.Constant(Tensor::Zeros(DType::kInt8, shape)), AddWeights({4}),
                        AddWeights({4}), b.Constant(Tensor::Zeros(DType::kUint8, {4}))});
    };
    Value y = layer(op::IntegerConv{op::Window(2)}, x, {4, 1, 1, 4});
    y = b.Add(op::Quantize{}, {layer(op::IntegerDense{}, y, {4, 4}), scale, zero});
    EXPECT_EQ(IsIndependent(b.Add(op::Dequantize{}, {y, scale, zero})), !is_dynamic);
  }
}

TEST_P(BatchAnalysis, AcceptsAConvNetWithDynamicHeightAndWidth) {
  Value x = b.ToChannelsLast(StartGraph({3, Dim::Symbol("h"), Dim::Symbol("w")}));
  const Value standardised = b.Add(op::Normalize{{0, 2, 3}}, {AddWeights({4, 3, 3, 3})});
  x = b.Add(op::Pad{{0, 1, 1, 0}, {0, 1, 1, 0}}, {x});
  x = b.Add(op::Conv{op::Window(2, {.size = 3})}, {x, standardised, AddWeights({4})});
  x = b.Add(op::Pool{.window = op::Window(2, {.size = 2})},
            {b.Binary(Kind::kMul, x, AddWeights({4}))});
  x = b.Reshape(b.ToChannelsFirst(x), {n, 4, x.dims()[1] * x.dims()[2]});
  x = b.Reshape(b.Add(op::Reduce{op::Reduce::Kind::kMean, {2}}, {x}), {n, 4});
  EXPECT_TRUE(IsIndependent(b.Add(op::Softmax{1}, {AddDense(x, 5)})));
}

TEST_P(BatchAnalysis, AcceptsAVisionTransformer) {
  Value x = StartGraph({4, 6});
  const Value token = b.Add(op::Broadcast{{n, 1, 6}}, {AddWeights({1, 1, 6})});
  x = b.Binary(Kind::kAdd, b.Add(op::Concat{1}, {token, x}), AddWeights({1, 5, 6}));
  const Value qkv = b.Transpose(
      b.Reshape(AddDense(b.Add(op::Normalize{{2}}, {x}), 18), {n, 5, 3, 2, 3}), {2, 0, 3, 1, 4});
  const auto part = [&](int64_t i) { return b.Reshape(b.Slice(qkv, 0, i, 1), {n, 2, 5, 3}); };
  const Value scores = b.Add(op::MatMul{}, {part(0), b.Transpose(part(1), {0, 1, 3, 2})});
  const Value heads = b.Add(op::MatMul{}, {b.Add(op::Softmax{3}, {scores}), part(2)});
  x = b.Binary(Kind::kAdd, x, b.Reshape(b.Transpose(heads, {0, 2, 1, 3}), {n, 5, 6}));
  EXPECT_TRUE(IsIndependent(b.Add(op::Gather{1}, {x, b.Scalar(0, DType::kInt64)})));
}

TEST_P(BatchAnalysis, AcceptsHeadsAndTokensFoldedIntoTheBatch) {
  Value x = b.Transpose(StartGraph({5, 6}), {1, 0, 2});
  x = b.Transpose(b.Reshape(x, {5, n * 2, 3}), {1, 0, 2});
  x = b.Reshape(b.Add(op::Attention{}, {x, x, x}), {n, 2, 5, 3});
  x = AddDense(b.Reshape(b.Transpose(x, {2, 0, 1, 3}), {5 * n, 6}), 6);
  EXPECT_TRUE(IsIndependent(b.Transpose(b.Reshape(x, {5, n, 6}), {1, 0, 2})));
}

TEST_P(BatchAnalysis, RejectsLayersAcrossTheBatch) {
  for (const Op& op :
       {Op(op::Softmax{0}), Op(op::Normalize{{0, 1}}), Op(op::Reduce{.axes = {0}}),
        Op(op::Slice{0, n - 1, n, -1}), Op(op::Pad{{1, 0}, {-1, 0}}), Op(op::Resize{0, n})}) {
    const Value x = StartGraph({4});
    EXPECT_FALSE(IsIndependent(AddBroadcast(x, b.Add(op, {x})))) << GetName(op);
  }
  Value x = StartGraph({4});
  const Value similarities = b.Add(op::MatMul{}, {x, b.Transpose(x, {1, 0})});
  EXPECT_FALSE(IsIndependent(b.Add(op::MatMul{}, {similarities, x})));
  x = StartGraph({4});
  EXPECT_FALSE(IsIndependent(b.Reshape(b.Add(op::Softmax{0}, {b.Reshape(x, {n * 4})}), {n, 4})));
  x = StartGraph({4});
  EXPECT_FALSE(IsIndependent(b.Transpose(b.Add(op::Softmax{1}, {b.Transpose(x, {1, 0})}), {1, 0})));
  x = StartGraph({4});
  EXPECT_FALSE(IsIndependent(b.Add(op::Attention{}, {x, x, x})));
}

TEST_P(StaticBatch, InputsAndOutputsMustHaveTheBatchFirst) {
  EXPECT_FALSE(IsIndependent(b.Transpose(StartGraph({n}), {1, 0})));
  Value x = StartGraph({4});
  b.Output("constant", AddWeights({n, 4}));
  EXPECT_FALSE(IsIndependent(x));
  x = StartGraph({4});
  b.Input("sizes", {DType::kFloat32, {n + 1}});
  EXPECT_FALSE(IsIndependent(x));
  x = StartGraph({4});
  EXPECT_FALSE(IsIndependent(b.Add(op::NonZero{"count"}, {x})));
}

TEST_P(StaticBatch, AConstantMustBeUniformOverRows) {
  Value x = StartGraph({4});
  EXPECT_EQ(IsIndependent(b.Binary(Kind::kAdd, x, AddWeights({n, 4}))), n == 1);
  x = StartGraph({4});
  const Tensor row = MakeRandomTensor(DType::kFloat32, {1, 4}, 1);
  const Value repeated = b.Constant(Evaluate(op::Broadcast{{n, 4}}, {row})[0]);
  EXPECT_TRUE(IsIndependent(b.Add(op::Concat{1}, {repeated, x})));
}

TEST_P(StaticBatch, AcceptedRandomGraphsHaveIndependentRows) {
  std::mt19937 random(1);
  int accepted = 0;
  for (int round = 0; round < 1000; ++round) {
    Value x = StartGraph({2, 3});
    for (int scale = 0; scale < 4; ++scale) {
      Axes order = {0, 1, 2};
      std::ranges::shuffle(order, random);
      const Dims dims =
          op::Transpose{order}.Apply(random() % 2 != 0 ? Dims{n, 2, 3} : Dims{2 * n, 3, 1});
      const Op ops[] = {op::Transpose{order}, op::Reshape{dims}, op::Softmax{order[0]}};
      x = b.Add(ops[random() % 3], {x});
    }
    if (!IsIndependent(b.Reshape(x, {n, 6}))) continue;
    ++accepted;
    // Reversing the rows of the input must reverse those of the output.
    const auto reversed = [&](const Tensor& t) {
      return Evaluate(op::Slice{0, n - 1, n, -1}, {t});
    };
    Tensor input = MakeRandomTensor(DType::kFloat32, {n, 2, 3}, round);
    const Tensor output = Interpret(graph, {&input, 1})[0];
    ASSERT_EQ(ComputeRelativeError(Interpret(graph, reversed(input))[0], reversed(output)[0]), 0);
    // Changing the other rows must not change the first.
    std::ranges::fill(input.values<float>().subspan(6), 9.0F);
    ASSERT_EQ(ComputeRelativeError(Interpret(graph, {&input, 1})[0].Rows(0, 1), output.Rows(0, 1)),
              0);
  }
  EXPECT_GT(accepted, 50);
}

TEST_P(StaticBatch, AcceptsTopKUnlessItRanksRows) {
  for (const int axis : {0, 1}) {
    const Value x = StartGraph({4});
    const Node& top = b.AddNode(op::TopK{axis, n}, {x});
    b.Output("values", top.result(0));
    EXPECT_EQ(IsIndependent(b.Add(op::GatherElements{axis}, {x, top.result(1)})), axis == 1);
  }
}

TEST_P(BatchAnalysis, ACustomOperatorMayMixRows) {
  const Value x = StartGraph({4});
  const Node& node = b.AddNode(op::Custom{.type = "Any", .results = {x.type(), x.type()}}, {x});
  EXPECT_FALSE(IsIndependent(AddBroadcast(x, node.result(1))));
}

}  // namespace
}  // namespace catamount::testing
