// Rules that change rounding, next to operators and offsets that would expose it.

#include "fixture.h"
#include "graph/rounding_analysis.h"

namespace catamount::testing {
namespace {

using ::testing::HasSubstr;

class Rounding : public SimplifyTest {
 protected:
  Value Floor(Value x) { return b_.Unary(op::Unary::Kind::kFloor, x); }
  Value BatchNorm(Value x) { return Add(Mul(x, Weights({4})), Weights({4})); }
  Value BoxFilter(Value x) {
    Tensor ones(DType::kFloat32, {4, 3, 3, 4});
    std::ranges::fill(ones.values<float>(), 1);
    const op::WindowAxis axis{3};
    return b_.Add(op::Conv{{axis, axis}},
                  {x, b_.Constant(ones), b_.Constant(Tensor::Zeros(DType::kFloat32, {4}))});
  }

  Value image_ = Input({n_, h_, w_, 4});
};

TEST_F(Rounding, DivisionStaysBeforeEachDiscontinuousOperator) {
  const Value quotient = b_.Reshape(Relu(Div(image_, 41.0)), {n_ * h_ * w_, 4});
  for (const Value consumer :
       {Floor(quotient), b_.Binary(op::Binary::Kind::kLess, quotient, 0.2),
        b_.Binary(op::Binary::Kind::kMod, quotient, 1.0), b_.Cast(quotient, DType::kInt32),
        b_.Add(op::ArgReduce{.axis = 1}, {quotient}),
        b_.AddNode(op::TopK{1, 2}, {quotient}).result(1)}) {
    EXPECT_THAT(SimplifyToText(consumer), HasSubstr("div(x)"));
  }
  EXPECT_EQ(SimplifyToText(quotient), "reshape(clamp(mul(x)))");
}

TEST_F(Rounding, ReassociatesOnlyInsensitiveValues) {
  const Value y = Mul(Add(Mul(image_, 0.1), 1.0), 3.0);
  EXPECT_EQ(SimplifyToText(Floor(y)), "floor(mul(add(mul(x))))");
  EXPECT_EQ(SimplifyToText(y), "add(mul(x))");
}

TEST_F(Rounding, ClampMakesAnApproximateValueExactAgain) {
  const Value y = b_.Add(op::Clamp{0, 6}, {BatchNorm(Conv(image_, 4))});
  EXPECT_EQ(SimplifyToText(Floor(Div(y, 6.0))), "floor(div(clamp(conv(x))))");
}

TEST_F(Rounding, FinalArgMaxOrQuantizePreventsNoFolding) {
  const Value normalized = Div(Sub(Div(image_, 255.0), 0.45), 0.225);
  const Value logits = BatchNorm(Conv(Relu(BatchNorm(Conv(normalized, 4))), 4));
  EXPECT_EQ(SimplifyToText(b_.Add(op::ArgReduce{.axis = 3}, {logits})),
            "arg_reduce(conv(clamp(conv(x))))");
  const Value one = b_.ExpandToRank(b_.Scalar(1), 4);
  EXPECT_EQ(SimplifyToText(b_.Add(op::Quantize{}, {logits, one, one})),
            "quantize(conv(clamp(conv(x))))");
}

TEST_F(Rounding, LayerWithShortWeightsIsExactIfSensitive) {
  const Value mean = Div(BoxFilter(image_), 9.0);
  EXPECT_EQ(SimplifyToText(Floor(mean)), "floor(div(conv(x)))");
  EXPECT_TRUE(IsExactLayer(GetFirstOutput().input(0).input(0).node()));
  EXPECT_EQ(SimplifyToText(mean), "conv(x)");
  EXPECT_FALSE(IsExactLayer(GetFirstOutput().node()));
}

TEST_F(Rounding, FoldsOffsetOnlyWithoutCancellationRisk) {
  EXPECT_EQ(SimplifyToText(Conv(Sub(image_, 123.68), 2)), "conv(x)");
  EXPECT_EQ(SimplifyToText(Conv(Sub(image_, 3000.0), 2)), "conv(add(x))");
  EXPECT_EQ(SimplifyToText(Conv(Div(Sub(image_, 1.0), 0.001), 2)), "conv(add(x))");
  EXPECT_EQ(SimplifyToText(Sub(Add(image_, 1e7), 1e7)), "add(add(x))");

  const Value hidden = Relu(Conv(image_, 4));
  EXPECT_EQ(SimplifyToText(Conv(Sub(hidden, 2.0), 2)), "conv(clamp(conv(x)))");
  EXPECT_EQ(SimplifyToText(Conv(Sub(hidden, 100.0), 2)), "conv(add(clamp(conv(x))))");
  EXPECT_EQ(SimplifyToText(Dense(Add(b_.Add(op::Normalize{{3}}, {image_}), 1000.0), 2)),
            "dense(normalize(x))");
  EXPECT_EQ(SimplifyToText(Dense(Sub(Input({n_, 64}), 2.0), 2)), "dense(add(y))");
}

}  // namespace
}  // namespace catamount::testing
