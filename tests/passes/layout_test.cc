// Transposes and reshapes.

#include "fixture.h"

namespace catamount::testing {
namespace {

class Layout : public SimplifyTest {
 protected:
  /// Returns a channels-first convolution output, which is a Transpose.
  Value Features(int64_t channels) { return ImportedConv(b_.ToChannelsFirst(x_), channels); }
  /// Simplifies a convolution of `y`.
  std::string SimplifyWithConv(Value y) {
    return SimplifyToText(b_.ToChannelsLast(ImportedConv(y, 2)));
  }

  Value x_ = Input({n_, h_, w_, 3});
};

TEST_F(Layout, SinksTransposeThroughEachOperator) {
  const Value y = Features(4);
  for (const Op& op : std::vector<Op>{
           op::Clamp{}, op::Slice{1, 1, 2}, op::Pad{{0, 1, 2, 0}, {0, 0, 1, 3}}, op::Resize{2, 9},
           op::Reduce{op::Reduce::Kind::kMax, {1, 3}}, op::Softmax{1}, op::Normalize{{2, 3}}}) {
    EXPECT_EQ(SimplifyWithConv(b_.Add(op, {y})), fmt::format("conv({}(conv(x)))", GetName(op)));
  }
  EXPECT_EQ(SimplifyWithConv(b_.Cast(b_.Add(op::ArgReduce{1}, {y}), DType::kFloat32)),
            "conv(cast(arg_reduce(conv(x))))");
  EXPECT_EQ(SimplifyWithConv(
                b_.Select(b_.Binary(op::Binary::Kind::kLess, y, 0.0), y, Weights({4, 1, 1}))),
            "conv(select(less(conv(x)), conv(x)))");
  EXPECT_EQ(SimplifyWithConv(
                b_.Add(op::Concat{1}, {y, b_.Add(op::Broadcast{y.dims()}, {Mean(y, {2, 3})})})),
            "conv(concat(conv(x), broadcast(reduce(conv(x)))))");
}

TEST_F(Layout, ResidualBlock) {
  const Value y = Relu(Features(4));
  EXPECT_EQ(SimplifyWithConv(Add(ImportedConv(y, 4), y)),
            "conv(add(conv(clamp(conv(x))), clamp(conv(x))))");
}

TEST_F(Layout, SqueezeAndExcite) {
  const Value y = Features(4);
  EXPECT_EQ(SimplifyWithConv(Mul(Sigmoid(ImportedConv(Mean(y, {2, 3}), 4)), y)),
            "conv(mul(sigmoid(conv(reduce(conv(x)))), conv(x)))");
  const Value gate = Dense(b_.Reshape(Mean(y, {2, 3}), {n_, 4}), 4);
  EXPECT_EQ(SimplifyWithConv(Mul(y, Sigmoid(b_.Reshape(gate, {n_, 4, 1, 1})))),
            "conv(mul(conv(x), reshape(sigmoid(dense(reshape(reduce(conv(x))))))))");
}

TEST_F(Layout, AnOperandInTheOtherLayoutStopsATranspose) {
  EXPECT_EQ(SimplifyToText(Add(Features(4), Input({n_, 4, h_, w_}))), "add(transpose(conv(x)), y)");
}

TEST_F(Layout, DoesNotDuplicateATransposeUsedByAnOutput) {
  const Value y = Features(4);
  EXPECT_EQ(SimplifyToText({y, Relu(y)}), "transpose(conv(x)); clamp(transpose(conv(x)))");
  EXPECT_EQ(SimplifyToText({y, b_.ToChannelsLast(ImportedConv(Relu(y), 2))}),
            "transpose(conv(x)); conv(clamp(conv(x)))");
}

TEST_F(Layout, KeepsLastAxisReductionUnlessTheTransposeCancels) {
  const Value y = b_.Add(op::Softmax{3}, {Features(4)});
  EXPECT_EQ(SimplifyToText(y), "softmax(transpose(conv(x)))");
  EXPECT_EQ(SimplifyWithConv(y), "conv(softmax(conv(x)))");
  const Value merged = b_.Reshape(Features(4), {n_, 4 * h_ * w_});
  EXPECT_EQ(SimplifyToText(b_.Add(op::Normalize{{1}}, {merged})),
            "normalize(reshape(transpose(conv(x))))");
}

TEST_F(Layout, MovingOnlyUnitAxesIsAReshape) {
  EXPECT_EQ(SimplifyToText(b_.ToChannelsLast(Input({n_, 1, h_, w_}))), "reshape(y)");
}

TEST_F(Layout, FlattenFoldsIntoDense) {
  const Value y = b_.ToChannelsFirst(Input({n_, 2, 3, 4}));
  EXPECT_EQ(SimplifyToText(Dense(Relu(b_.Reshape(y, {n_, 24})), 5)), "dense(reshape(clamp(y)))");
  EXPECT_EQ(SimplifyToText(Dense(b_.Reshape(y, {n_ * 2, 12}), 5)), "dense(reshape(transpose(y)))");
}

TEST_F(Layout, PatchEmbeddingNeedsNoTranspose) {
  EXPECT_EQ(SimplifyToText(b_.Transpose(b_.Reshape(Features(4), {n_, 4, h_ * w_}), {0, 2, 1})),
            "reshape(conv(x))");
}

TEST_F(Layout, ShufflesKeepOneTranspose) {
  const Value groups = b_.Transpose(b_.Reshape(Features(6), {n_, 2, 3, h_, w_}), {0, 2, 1, 3, 4});
  EXPECT_EQ(SimplifyWithConv(b_.Slice(b_.Reshape(groups, {n_, 6, h_, w_}), 1, 0, 3)),
            "conv(slice(reshape(transpose(reshape(conv(x))))))");
  const Value pixels =
      b_.Reshape(b_.Transpose(b_.Reshape(Features(8), {n_, 2, 2, 2, h_, w_}), {0, 1, 4, 2, 5, 3}),
                 {n_, 2, h_ * 2, w_ * 2});
  EXPECT_EQ(SimplifyWithConv(pixels), "conv(reshape(transpose(reshape(conv(x)))))");
  EXPECT_EQ(SimplifyToText(pixels), "reshape(transpose(reshape(conv(x))))");
}

TEST_F(Layout, GroupNormalizationStaysChannelsLast) {
  for (const int64_t groups : {1, 2, 6}) {
    const Value grouped = b_.Reshape(Features(6), {n_, groups, h_ * w_ * (6 / groups)});
    const Value y = b_.Reshape(b_.Add(op::Normalize{{2}}, {grouped}), {n_, 6, h_, w_});
    EXPECT_THAT(SimplifyWithConv(y), ::testing::Not(::testing::HasSubstr("transpose"))) << groups;
  }
}

}  // namespace
}  // namespace catamount::testing
