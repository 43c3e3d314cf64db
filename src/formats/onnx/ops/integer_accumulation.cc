// ConvInteger and MatMulInteger, whose int32 sums must be exact.
//
// Graph layers return float32, which represents integers only up to 2^24. If a sum can exceed that,
// an operand is split into digits that are small enough, and the partial sums are added in int32.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>

#include "base/integer.h"
#include "base/shape.h"
#include "formats/layers/quantization.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"
#include "graph/values.h"

namespace catamount::onnx::lower {
namespace {

constexpr int64_t kMaxExactSum = 1 << 24;

/// A float32 tensor of integers whose magnitudes are at most `bound`.
struct IntegerOperand {
  Value values;
  int64_t bound = 0;
};

int GetMidpoint(DType dtype) { return dtype == DType::kUint8 ? 128 : 0; }

/// Returns input `i` minus its zero point, which may vary along `axis`.
IntegerOperand ReadCenteredOperand(NodeContext& node, Builder& b, size_t i, int64_t axis) {
  const Value x = node.GetInput(i);
  Check(layers::IsEightBit(x.dtype()), "input {} must be int8 or uint8, but is {}", i,
        ToString(x.type()));
  const std::optional<Value> zero_point = node.GetOptionalInput(i + 2);
  if (zero_point) CheckDType(zero_point->type(), x.dtype());
  const Value values = layers::Dequantize(b, x, {{}, zero_point, axis});
  if (zero_point && !Is<op::Constant>(*zero_point)) return {values, 255};
  const Tensor zero_points = node.constant_folder().ToTensor(values.input(2));
  int64_t bound = 0;
  for (const float zero : zero_points.values<float>()) {
    const int64_t offset = std::lround(zero) - GetMidpoint(x.dtype());
    bound = std::max({bound, 127 - offset, 128 + offset});
  }
  return {values, bound};
}

/// Upper bounds, over all output channels, on sums of weight magnitudes.
struct WeightNorms {
  int64_t total = 0;      ///< The L1 norm.
  int64_t one_sided = 0;  ///< That of only the positive or only the negative weights.
};

/// Requires constant centered `weights` with per-tensor or per-channel zero points, else nullopt.
std::optional<WeightNorms> ComputeNorms(ConstantFolder& constant_folder, Value weights,
                                        int channel_axis) {
  const Dims& zero_point_dims = weights.input(2).dims();
  if (!Is<op::Constant>(weights.input(0)) || !constant_folder.IsFixed(weights) ||
      weights.rank() < 2 || ComputeProduct(zero_point_dims) != zero_point_dims[channel_axis] ||
      IsEmpty(weights)) {
    return std::nullopt;
  }
  const Tensor quantized = LoadConstant(weights.input(0)).ConvertedTo(DType::kInt16);
  const Tensor zero_points = constant_folder.ToTensor(weights.input(2)).ConvertedTo(DType::kInt16);
  const int midpoint = GetMidpoint(weights.input(0).dtype());
  const int64_t stride = GetContiguousStrides(quantized.shape())[channel_axis];
  // Per channel: the positive weights, the negative weights, and the two terms described below.
  std::vector<std::array<int64_t, 3>> sums(quantized.shape()[channel_axis]);
  bool fits_int8 = true;
  const auto zeros = zero_points.values<int16_t>();
  for (auto rest = quantized.values<int16_t>(); !rest.empty();) {
    for (size_t channel = 0; channel < sums.size(); ++channel, rest = rest.subspan(stride)) {
      const int zero = zeros[zeros.size() == 1 ? 0 : channel];
      for (const int w : rest.first(stride)) {
        fits_int8 = fits_int8 && w - zero >= -128 && w - zero <= 127;
        sums[channel][w > zero ? 0 : 1] += std::abs(w - zero);
        sums[channel][2] += std::max(std::abs(w - midpoint), std::abs(zero - midpoint));
      }
    }
  }
  WeightNorms norms;
  for (const auto& [positive, negative, terms] : sums) {
    // If the weights do not fit int8, the integer layer rule runs one layer on each term of
    // (w - midpoint) - (zero_point - midpoint), and those sums must be exact too.
    norms.total = std::max({norms.total, positive + negative, fits_int8 ? 0 : terms});
    norms.one_sided = std::max({norms.one_sided, positive, negative, fits_int8 ? 0 : terms});
  }
  return norms;
}

/// Returns the int32 `base * accumulate(high) + accumulate(low)`, where x = base * high + low.
Value SumDigits(Builder& b, const IntegerOperand& x,
                const std::function<Value(const IntegerOperand&)>& accumulate) {
  using enum op::Binary::Kind;
  const int64_t base = int64_t{1} << CeilDiv(std::bit_width(static_cast<uint64_t>(x.bound - 1)), 2);
  const auto divide = [&](Value y, int64_t divisor) {
    const Value scale = b.Scalar(static_cast<double>(divisor));
    return layers::Dequantize(b, layers::Quantize(b, y, {scale}, DType::kInt8));
  };
  const Value high = divide(x.values, base);
  // Quantizing the low digit changes no value, but lets its layer run in integers.
  const Value low =
      divide(b.Binary(kSub, x.values, ScaleBy(b, high, static_cast<double>(base))), 1);
  const Value high_sums =
      ScaleBy(b, accumulate({high, CeilDiv(x.bound, base)}), static_cast<double>(base));
  return b.Binary(kAdd, high_sums, accumulate({low, base / 2}));
}

}  // namespace

Value IntegerLayer(NodeContext& node, Builder& b, bool is_conv) {
  const IntegerOperand input = ReadCenteredOperand(node, b, 0, is_conv ? 1 : -2);
  const IntegerOperand weights = ReadCenteredOperand(node, b, 1, is_conv ? 0 : -1);
  const auto add_layer = [&](Value x, Value w) {
    node.ReplaceInputs({x, w});
    return is_conv ? Conv(node, b) : MatMul(node, b);
  };
  const Value rounded = add_layer(input.values, weights.values);
  const Dim length = is_conv ? ComputeProduct(std::span(weights.values.dims()).subspan(1))
                             : input.values.dims().back();

  // `norm` bounds the L1 norm of each output channel of `w`.
  std::function<Value(const IntegerOperand&, const IntegerOperand&, int64_t)> accumulate =
      [&](const IntegerOperand& x, const IntegerOperand& w, int64_t norm) {
        if (x.bound * norm <= kMaxExactSum) {
          return b.Cast(x.values == input.values ? rounded : add_layer(x.values, w.values),
                        DType::kInt32);
        }
        if (x.bound > 1)
          return SumDigits(b, x, [&](const auto& digit) { return accumulate(digit, w, norm); });
        return SumDigits(b, w, [&](const auto& digit) {
          return accumulate(x, digit, length.number() * digit.bound);
        });
      };

  Value sums;
  if (length.is_number() && length.number() <= kMaxExactSum) {
    const int64_t worst_case = length.number() * weights.bound;
    const int channel_axis = is_conv ? 0 : weights.values.rank() - 1;
    WeightNorms norms{worst_case, worst_case};
    if (input.bound * worst_case > kMaxExactSum) {
      norms = ComputeNorms(node.constant_folder(), weights.values, channel_axis).value_or(norms);
    }
    // The input spans at most 255 and includes 0, so weights of opposite signs cannot both peak.
    sums = 255 * norms.one_sided <= kMaxExactSum ? b.Cast(rounded, DType::kInt32)
                                                 : accumulate(input, weights, norms.total);
  } else {
    Check(!is_conv, "a filter must have a static size of at most {} weights, but has {}",
          kMaxExactSum, ToString(length));
    const Value exact = add_layer(b.Cast(input.values, DType::kFloat64), weights.values);
    sums = b.Cast(b.Cast(exact, DType::kInt64), DType::kInt32);
  }
  node.constant_folder().float_equivalents().emplace(sums, rounded);
  return sums;
}

}  // namespace catamount::onnx::lower
