#include "formats/layers/quantization.h"

#include <algorithm>

#include "formats/lowering.h"
#include "graph/values.h"

namespace catamount::layers {
namespace {

/// Whether `value` is Cast<uint8>(Clamp(Round(x), 0, 255)), as a dynamic zero point is.
bool IsLosslessUint8Cast(Value value) {
  if (!Is<op::Cast>(value) || value.dtype() != DType::kUint8) return false;
  Value x = value.input(0);
  while (Is<op::Reshape, op::Transpose>(x)) x = x.input(0);
  const auto* clamp = x.As<op::Clamp>();
  return clamp != nullptr && clamp->low == 0 && clamp->high == 255 &&
         Is(x.input(0), op::Unary::Kind::kRound);
}

/// Replaces a constant per-channel scale whose elements are all equal by a scalar. ONNX repeats the
/// scale when the zero point is per-channel, but an integer layer needs a per-tensor input scale.
Value CollapseUniformScale(Builder& b, Value scale) {
  if (!Is<op::Constant>(scale) || scale.dtype() != DType::kFloat32) return scale;
  const Tensor tensor = scale.As<op::Constant>()->Load();
  const auto scales = tensor.values<float>();
  const bool is_uniform =
      scales.size() > 1 && std::ranges::count(scales, scales[0]) == tensor.size();
  return is_uniform ? b.Scalar(scales[0]) : scale;
}

std::vector<Value> BuildOperands(Builder& b, Value x, const QuantizationParams& params) {
  const auto broadcast = [&](std::optional<Value> parameter, float default_value) {
    return parameter ? BroadcastParameter(b, *parameter, x, params.axis)
                     : b.Constant(Tensor::Of<float>(Shape(x.rank(), 1), {default_value}));
  };
  return {x, broadcast(params.scale, 1), broadcast(params.zero_point, 0)};
}

}  // namespace

Value BroadcastParameter(Builder& b, Value parameter, Value x, int64_t axis) {
  // Skipping the round trip through uint8 keeps a dynamic zero point on the back end.
  const Value floats =
      b.Cast(IsLosslessUint8Cast(parameter) ? parameter.input(0) : parameter, DType::kFloat32);
  Dims dims(x.rank(), 1);
  if (ComputeProduct(floats.dims()) == 1) return b.Reshape(floats, dims);
  if (floats.rank() > 1) return b.ExpandToRank(floats, x.rank());
  dims[ResolveAxis(axis, x.rank())] = floats.dims()[0];
  return b.Reshape(floats, dims);
}

Value Quantize(Builder& b, Value x, const QuantizationParams& params, DType dtype) {
  return b.Add(op::Quantize{dtype}, BuildOperands(b, x, params));
}

Value Dequantize(Builder& b, Value quantized, const QuantizationParams& params) {
  QuantizationParams collapsed = params;
  if (params.scale) collapsed.scale = CollapseUniformScale(b, *params.scale);
  return b.Add(op::Dequantize{}, BuildOperands(b, quantized, collapsed));
}

ValueRange ComputeRange(Builder& b, Value x) {
  const Axes axes = MakeAxisRange(0, x.rank());
  return {b.Add(op::Reduce{op::Reduce::Kind::kMin, axes}, {x}),
          b.Add(op::Reduce{op::Reduce::Kind::kMax, axes}, {x})};
}

}  // namespace catamount::layers
