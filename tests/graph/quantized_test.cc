// The reference implementations of the quantized operators, against precomputed values.

#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

Tensor MakeUint8s(Shape shape, const std::vector<uint8_t>& values) {
  return Tensor::Of(std::move(shape), values);
}
Tensor MakeInt8s(Shape shape, const std::vector<int8_t>& values) {
  return Tensor::Of(std::move(shape), values);
}

TEST(Quantize, RoundsTiesToEvenBeforeAddingTheZeroPoint) {
  EXPECT_THAT(EvaluateOp(op::Quantize{},
                         {MakeFloats({-3, -1, 1, 3, 5, 5.5F}), MakeFloats({2}), MakeFloats({11})}),
              TensorEq({9, 11, 11, 13, 13, 14}));
}

TEST(Quantize, SaturatesAndMapsNanToTheMinimum) {
  const std::vector operands = {MakeFloats({-kInfinity, -200, 120, 1e20F, kNan}), MakeFloats({1}),
                                MakeFloats({10})};
  EXPECT_THAT(EvaluateOp(op::Quantize{}, operands), TensorEq({0, 0, 130, 255, 0}));
  EXPECT_THAT(EvaluateOp(op::Quantize{DType::kInt8}, operands),
              TensorEq({-128, -128, 127, 127, -128}));
}

TEST(Quantize, AcceptsParametersAlongAnyAxis) {
  EXPECT_THAT(EvaluateOp(op::Quantize{}, {MakeIota({2, 2}), MakeFloats({2, 1}, {0.5F, 0.25F}),
                                          MakeFloats({1, 2}, {0, 100})}),
              TensorEq({2, 2}, {2, 104, 12, 116}));
}

TEST(Quantize, RejectsInvalidParametersAndTypes) {
  EXPECT_THAT([] { EvaluateOp(op::Quantize{}, {MakeIota({3}), MakeIota({2}), MakeFloats({0})}); },
              FailsWith("scale or zero point"));
  EXPECT_THAT(
      [] {
        EvaluateOp(op::Quantize{DType::kInt32}, {MakeIota({3}), MakeFloats({1}), MakeFloats({0})});
      },
      FailsWith("int32"));
}

TEST(Dequantize, AcceptsEveryIntegerType) {
  const auto dequantize = [](const Tensor& q) {
    return EvaluateOp(op::Dequantize{}, {q, MakeFloats({0.5F, 2}), MakeFloats({3})});
  };
  EXPECT_THAT(dequantize(MakeUint8s({2}, {0, 255})), TensorEq({-1.5F, 504}));
  EXPECT_THAT(dequantize(MakeInt8s({2}, {-128, 127})), TensorEq({-65.5F, 248}));
  EXPECT_THAT(dequantize(Tensor::Of<int32_t>({2}, {-100'001, 3})), TensorEq({-50'002, 0}));
  EXPECT_THAT([&] { dequantize(MakeIota({2})); }, FailsWith("integers"));
}

TEST(IntegerDense, AppliesPerChannelZeroPointsAndScales) {
  EXPECT_THAT(EvaluateOp(op::IntegerDense{},
                         {MakeUint8s({1, 2}, {10, 0}), MakeInt8s({2, 2}, {1, 2, -128, 4}),
                          MakeFloats({100, 1}), MakeFloats({2, 0.5F}), MakeUint8s({2}, {7, 5})}),
              TensorEq({1, 2}, {86, -201}));
}

TEST(IntegerDense, NeverSaturates) {
  EXPECT_THAT(
      EvaluateOp(op::IntegerDense{}, {MakeUint8s({2}, {255, 255}), MakeInt8s({1, 2}, {127, 127}),
                                      MakeFloats({0}), MakeFloats({1}), MakeUint8s({2}, {0, 0})}),
      TensorEq({64'770}));
}

TEST(IntegerDense, RejectsADotProductThatCouldOverflow) {
  constexpr int64_t kTerms = op::kMaxIntegerReductionLength + 1;
  const Tensor x = Tensor::Zeros(DType::kUint8, {kTerms});
  const Tensor weights = Tensor::Zeros(DType::kInt8, {1, kTerms});
  EXPECT_THAT(
      [&] { EvaluateOp(op::IntegerDense{}, {x, weights, MakeFloats({0}), MakeFloats({1}), x}); },
      FailsWith("limit"));
}

TEST(IntegerConv, PaddingAddsNothingAndGroupsReadTheirOwnChannels) {
  EXPECT_THAT(
      EvaluateOp(op::IntegerConv{{{2, 1, 1, 1, 0}}, 2},
                 {MakeUint8s({1, 2, 2}, {11, 22, 13, 19}), MakeInt8s({2, 2, 1}, {5, 7, -1, 3}),
                  MakeFloats({0, 0.5F}), MakeFloats({1, 2}), MakeUint8s({2}, {10, 20})}),
      TensorEq({1, 2, 2}, {7, 12.5F, 26, -9.5F}));
}

TEST(Pool, SupportsUint8OnlyForMaxPooling) {
  const Tensor x = MakeUint8s({1, 3, 1}, {200, 3, 0});
  const op::Window window = {{2, 1, 1, 0, 1}};
  const Tensor y = EvaluateOp(op::Pool{op::Pool::Kind::kMax, window}, {x});
  EXPECT_EQ(y.dtype(), DType::kUint8);
  EXPECT_THAT(y, TensorEq({1, 3, 1}, {200, 3, 0}));
  EXPECT_THAT([&] { EvaluateOp(op::Pool{op::Pool::Kind::kMean, window}, {x}); },
              FailsWith("uint8"));
}

}  // namespace
}  // namespace catamount::testing
