#include "formats/mxnet/ops/quantized_tensor.h"

#include <cmath>
#include <limits>

#include "formats/lowering.h"

namespace catamount::mxnet::lower {

Value ComputeScale(Builder& b, DType dtype, const Range& range, ScaleConvention convention) {
  Check(layers::IsEightBit(dtype), "expected int8 or uint8, but got {}", ToString(dtype));
  const double divisor =
      (dtype == DType::kInt8 ? 127 : 255) + (convention == kHalfInteger ? 0.5 : 0);
  return b.Add(op::Clamp{kMinScale},
               {b.Binary(op::Binary::Kind::kDiv, ComputeMaxAbs(b, range), divisor)});
}

QuantizedTensor GetQuantizedInput(NodeContext& node, size_t values_index, size_t range_index) {
  const Range range{node.GetInput(range_index), node.GetInput(range_index + 1)};
  for (const Value bound : {range.min, range.max}) {
    Check(bound.type() == TensorType{DType::kFloat32, {1}},
          "expected a range bound of one float, but '{}' is {}", bound.node().name(),
          ToString(bound.type()));
  }
  return {node.GetInput(values_index), range};
}

Value QuantizedTensor::GetScale(Builder& b, ScaleConvention convention) const {
  return ComputeScale(b, values.dtype(), range, convention);
}

Value QuantizedTensor::ToFloat(Builder& b, ScaleConvention convention) const {
  if (values.dtype() == DType::kFloat32) return values;
  return layers::Dequantize(b, values, {GetScale(b, convention)});
}

std::optional<Range> ReadCalibratedRange(NodeContext& node, Builder& b) {
  node.IgnoreAttributes({"min_calib_range", "max_calib_range"});
  if (!node.HasAttribute("min_calib_range") || !node.HasAttribute("max_calib_range"))
    return std::nullopt;
  const auto read_bound = [&](std::string_view name) {
    const auto value = node.GetAttribute<float>(name);
    Check(std::isfinite(value), "{} must be finite, but is {}", name, value);
    return b.Constant(Tensor::Of<float>({1}, {value}));
  };
  return Range{read_bound("min_calib_range"), read_bound("max_calib_range")};
}

Range ComputeDynamicRange(Builder& b, Value x) {
  const auto [min, max] = layers::ComputeRange(b, x);
  return {b.Reshape(min, {1}), b.Reshape(max, {1})};
}

Value ComputeMaxAbs(Builder& b, const Range& range) {
  const Value abs_min = b.Unary(op::Unary::Kind::kAbs, range.min);
  return b.Binary(op::Binary::Kind::kMax, abs_min, b.Unary(op::Unary::Kind::kAbs, range.max));
}

Range MakeSymmetricRange(Builder& b, Value max_abs) { return {ScaleBy(b, max_abs, -1), max_abs}; }

QuantizedTensor QuantizeTensor(Builder& b, Value x, DType dtype, const Range& range,
                               ScaleConvention convention) {
  return {layers::Quantize(b, x, {ComputeScale(b, dtype, range, convention)}, dtype), range};
}

QuantizedTensor WrapAccumulators(Builder& b, Value x, Value scale) {
  return {x, MakeSymmetricRange(b, ScaleBy(b, scale, std::numeric_limits<int32_t>::max()))};
}

Value SetQuantizedOutputs(NodeContext& node, const QuantizedTensor& tensor) {
  return node.SetOutputs({tensor.values, tensor.range.min, tensor.range.max});
}

}  // namespace catamount::mxnet::lower
