// Integer layers, and the uint8 tensors between them.

#include "fixture.h"

namespace catamount::testing {
namespace {

/// Scales are powers of two, so that no rewrite can change how a quantized value is rounded.
struct QuantizationParams {
  std::vector<float> scale = {1.0F / 32};
  std::vector<float> zero_point = {100};
  DType dtype = DType::kUint8;
  int axis = 0;
};

const std::vector<float> kScales = {1.0F / 32, 1.0F / 16, 1.0F / 64, 1.0F / 8};
const QuantizationParams kSigned = {.zero_point = {-5}, .dtype = DType::kInt8};
const QuantizationParams kCoarse = {.scale = {0.25F}};
const QuantizationParams kSymmetric = {{1.0F / 256}, {0}, DType::kInt8};

class Quantized : public SimplifyTest {
 protected:
  Value Apply(const Op& op, Value x, const QuantizationParams& params) {
    const auto parameter = [&](const std::vector<float>& values) {
      Shape shape(x.rank(), 1);
      shape[params.axis] = std::ssize(values);
      return b_.Constant(Tensor::Of(shape, values));
    };
    return b_.Add(op, {x, parameter(params.scale), parameter(params.zero_point)});
  }
  Value Quantize(Value x, const QuantizationParams& params = {}) {
    return Apply(op::Quantize{params.dtype}, x, params);
  }
  Value Dequantize(Value q, const QuantizationParams& params = {}) {
    return Apply(op::Dequantize{}, q, params);
  }
  Value FakeQuantize(Value x, const QuantizationParams& params = {}) {
    return Dequantize(Quantize(x, params), params);
  }

  /// Adds a 3x3 convolution of four channels, whose weights are fake-quantized with `params`.
  Value QdqConv(Value x, const QuantizationParams& params = kSymmetric, int64_t groups = 1,
                int64_t padding = 1) {
    const op::WindowAxis axis{3, 1, 1, padding, padding};
    return b_.Add(op::Conv{{axis, axis}, groups},
                  {x, b_.ToChannelsLast(FakeQuantize(Weights({4, 4 / groups, 3, 3}), params)),
                   FakeQuantize(Weights({4}), kSigned)});
  }
  Value MaxPool(Value x, const op::WindowAxis& axis = {2}) {
    return b_.Add(op::Pool{.window = {axis, axis}}, {x});
  }
  Value Pad(Value x, double fill = 0) {
    return b_.Add(op::Pad{.before = {0, 1, 0, 0}, .after = {0, 2, 1, 0}, .value = fill}, {x});
  }

  Value x_ = Input({n_, h_, w_, 4});
};

TEST_F(Quantized, FusesQdqIntoIntegerLayers) {
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_))), "integer_conv(quantize(x))");
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_, kSigned), {kScales, {0}, DType::kInt8}, 2)),
            "integer_conv(quantize(x))");
  EXPECT_EQ(GetFirstOutput().input(0).dtype(), DType::kUint8);
  EXPECT_EQ(SimplifyToText(MatMul(FakeQuantize(x_),
                                  FakeQuantize(Weights({4, 4}), {kScales, {0}, DType::kInt8, 1}))),
            "integer_dense(quantize(x))");
}

TEST_F(Quantized, KeepsNonMatchingLayersInFloat) {
  EXPECT_EQ(SimplifyToText(QdqConv(x_)), "conv(x)");
  EXPECT_EQ(SimplifyToText(Conv(FakeQuantize(x_), 4)), "conv(dequantize(quantize(x)))");
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_), {kScales, {0}, DType::kInt8, 1})),
            "conv(dequantize(quantize(x)))");
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_, {.scale = kScales, .axis = 3}))),
            "conv(dequantize(quantize(x)))");
}

TEST_F(Quantized, SupportsPerChannelInputParameters) {
  const std::vector<float> zero_points = {0, 90, 128, 255};
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_, {.zero_point = zero_points, .axis = 3}))),
            "integer_conv(quantize(x))");
  const Value x = FakeQuantize(x_, {kScales, zero_points, DType::kUint8, 3});
  EXPECT_EQ(SimplifyToText(QdqConv(x, kSymmetric, 4)), "integer_conv(quantize(x))");
  const Value doubling = FakeQuantize(Weights({8, 1, 1, 1}), kSymmetric);
  EXPECT_EQ(SimplifyToText(b_.Add(op::Conv{op::Window(2), 4}, {x, doubling, Weights({8})})),
            "integer_conv(quantize(x))");
}

TEST_F(Quantized, WeightsMayHaveAZeroPoint) {
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_), {})), "integer_conv(quantize(x))");
  const std::string sum = "add(integer_conv(quantize(x)), integer_conv(quantize(x)))";
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_), {{1.0F / 1024}, {0, 7, 200, 255}})), sum);
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(x_), {{1.0F / 1024}, {-128}, DType::kInt8})), sum);
}

TEST_F(Quantized, FoldsAffineIntoIntegerLayers) {
  EXPECT_EQ(SimplifyToText(Add(Mul(QdqConv(FakeQuantize(x_)), Weights({4})), Weights({4}))),
            "integer_conv(quantize(x))");
}

TEST_F(Quantized, FoldsZeroPadIntoIntegerConv) {
  EXPECT_EQ(SimplifyToText(QdqConv(Pad(FakeQuantize(x_)))), "integer_conv(quantize(x))");
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(Pad(FakeQuantize(x_))))),
            "integer_conv(quantize(x))");
  EXPECT_EQ(SimplifyToText(QdqConv(FakeQuantize(Pad(x_, 1)))), "integer_conv(quantize(pad(x)))");
  EXPECT_EQ(SimplifyToText(QdqConv(Dequantize(Quantize(Pad(x_)), {.zero_point = {7}}))),
            "integer_conv(quantize(pad(x)))");
}

TEST_F(Quantized, KeepsOnlyTheInputTranspose) {
  const auto conv = [&](Value x, int64_t groups) {
    return b_.ToChannelsFirst(QdqConv(b_.ToChannelsLast(x), kSymmetric, groups));
  };
  const Value first =
      FakeQuantize(conv(FakeQuantize(Input({n_, 4, 3, 3})), 1), {.scale = kScales, .axis = 1});
  const Value flat = b_.Reshape(FakeQuantize(Relu(conv(first, 4)), kSigned), {n_, 36});
  EXPECT_EQ(SimplifyToText(MatMul(flat, FakeQuantize(Weights({36, 5}), kSymmetric))),
            "integer_dense(reshape(quantize(clamp(integer_conv(quantize(integer_conv(transpose("
            "quantize(y)))))))))");
}

TEST_F(Quantized, MovesDataAsUint8BetweenEqualParameters) {
  for (const QuantizationParams& params :
       {QuantizationParams{}, kSigned, QuantizationParams{.scale = kScales, .axis = 3}}) {
    const auto fake_quantize = [&](Value x) { return FakeQuantize(x, params); };
    const Value moved = fake_quantize(b_.Slice(fake_quantize(MaxPool(fake_quantize(x_))), 1, 1, 2));
    EXPECT_EQ(SimplifyToText(fake_quantize(b_.Transpose(moved, {0, 2, 1, 3}))),
              "transpose(dequantize(slice(pool(quantize(x)))))");
    EXPECT_EQ(SimplifyToText(fake_quantize(
                  b_.Add(op::Concat{1}, {fake_quantize(x_), fake_quantize(Relu(x_))}))),
              "dequantize(concat(quantize(x), quantize(clamp(x))))");
  }
}

TEST_F(Quantized, OtherParametersAndEmptyWindowsNeedFloats) {
  EXPECT_EQ(SimplifyToText(Quantize(FakeQuantize(x_), kCoarse)),
            "quantize(dequantize(quantize(x)))");
  EXPECT_EQ(SimplifyToText(b_.Add(op::Concat{1}, {FakeQuantize(x_), FakeQuantize(x_, kCoarse)})),
            "concat(dequantize(quantize(x)), dequantize(quantize(x)))");
  EXPECT_EQ(SimplifyToText(MaxPool(Dequantize(Quantize(x_), {.scale = {-1}}))),
            "pool(dequantize(quantize(x)))");
  EXPECT_EQ(SimplifyToText(Relu(MaxPool(FakeQuantize(x_), {1, 1, 1, 1, 0}))),
            "clamp(pool(dequantize(quantize(x))))");
}

TEST_F(Quantized, GraphInputsAndOutputsStayInt8) {
  const Value x = Dequantize(b_.Input("q", {DType::kInt8, {n_, h_, w_, 4}}), kSigned);
  EXPECT_EQ(SimplifyToText(Quantize(QdqConv(x), kSigned)),
            "quantize(integer_conv(quantize(dequantize(q))))");
  EXPECT_EQ(GetFirstOutput().dtype(), DType::kInt8);
}

TEST_F(Quantized, AppliesDynamicParametersAfterTheDotProduct) {
  const Value peak = b_.Add(op::Reduce{op::Reduce::Kind::kMax, {0, 1, 2, 3}}, {x_});
  const Value scale = Mul(peak, 0.01);
  const Value zero_point = b_.Unary(op::Unary::Kind::kRound, Mul(peak, 20.0));
  const Value quantized = b_.Add(op::Quantize{}, {x_, scale, zero_point});
  const Value x = b_.Add(op::Dequantize{}, {quantized, scale, zero_point});
  EXPECT_THAT(SimplifyToText(QdqConv(x)),
              ::testing::StartsWith("add(mul(sub(integer_conv(quantize(pad(x), "));
  EXPECT_THAT(SimplifyToText(QdqConv(x, kSymmetric, 1, 0)),
              ::testing::StartsWith("add(mul(sub(integer_conv(quantize(x, "));
  const Value shifted = b_.Add(op::Dequantize{}, {quantized, scale, Add(zero_point, 1.0)});
  EXPECT_THAT(SimplifyToText(QdqConv(shifted)),
              ::testing::StartsWith("add(mul(sub(integer_conv(quantize(pad(dequantize("));
}

}  // namespace
}  // namespace catamount::testing
