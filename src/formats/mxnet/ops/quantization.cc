// Conversions to and from 8 bits, and the quantized operators that have no weights to multiply by.
#include "formats/layers/indexing.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"
#include "formats/mxnet/ops/quantized_tensor.h"

namespace catamount::mxnet::lower {
namespace {

/// Reads out_type. "auto" means uint8 if the calibrated range is nonnegative.
DType ReadOutputType(NodeContext& node) {
  const bool is_nonnegative =
      node.HasAttribute("max_calib_range") && node.GetDouble("min_calib_range", -1) >= 0;
  return node.GetEnum<DType>("out_type", {{"int8", DType::kInt8},
                                          {"uint8", DType::kUint8},
                                          {"auto", is_nonnegative ? DType::kUint8 : DType::kInt8}});
}

/// Sets the outputs of `node` to `x` in 8 bits. For int8, the output range is made symmetric.
Value QuantizeAndSetOutputs(NodeContext& node, Builder& b, Value x, DType dtype, const Range& range,
                            ScaleConvention convention) {
  const Range output_range =
      dtype == DType::kInt8 ? MakeSymmetricRange(b, ComputeMaxAbs(b, range)) : range;
  return SetQuantizedOutputs(node, QuantizeTensor(b, x, dtype, output_range, convention));
}

}  // namespace

using enum op::Binary::Kind;

Value Quantize(NodeContext& node, Builder& b) {
  const auto dtype =
      node.GetEnum<DType>("out_type", {{"uint8", DType::kUint8}, {"int8", DType::kInt8}});
  const auto [x, range] = GetQuantizedInput(node, 0, 1);
  return QuantizeAndSetOutputs(node, b, x, dtype, range, kInteger);
}

Value QuantizeV2(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const DType dtype = ReadOutputType(node);
  const std::optional<Range> range = ReadCalibratedRange(node, b);
  if (x.dtype() == DType::kFloat32) {
    return QuantizeAndSetOutputs(node, b, x, dtype, range ? *range : ComputeDynamicRange(b, x),
                                 kHalfInteger);
  }
  // Integer inputs pass through. Without a calibrated range, their scale is 1.
  if (range) return SetQuantizedOutputs(node, {x, *range});
  const bool is_unsigned = x.dtype() == DType::kUint8;
  const Value max = b.Constant(Tensor::Of<float>({1}, {is_unsigned ? 255.5F : 127.5F}));
  return SetQuantizedOutputs(node, {x, {ScaleBy(b, max, is_unsigned ? 0 : -1), max}});
}

Value Requantize(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type());
  const DType dtype = ReadOutputType(node);
  const std::optional<Range> calibrated = ReadCalibratedRange(node, b);
  const Value max_abs = ComputeMaxAbs(b, calibrated ? *calibrated : ComputeDynamicRange(b, x));
  return QuantizeAndSetOutputs(node, b, x, dtype, {ScaleBy(b, max_abs, 0), max_abs}, kInteger);
}

Value Dequantize(NodeContext& node, Builder& b) {
  node.GetEnum<bool>("out_type", {{"float32", true}});
  return GetQuantizedInput(node, 0, 1).ToFloat(b);
}

Value OnQuantizedValues(NodeContext& node, Builder& b, Lowering lower) {
  const auto [values, range] = GetQuantizedInput(node, 0, 1);
  node.SetInputs({layers::Dequantize(b, values)});
  const Value y = layers::Quantize(b, lower(node, b), {}, values.dtype());
  return SetQuantizedOutputs(node, {y, range});
}

Value QuantizedConcat(NodeContext& node, Builder& b) {
  const size_t count = node.input_count() / 3;
  Check(count >= 1, "expected at least one tensor and its range, but got {} inputs",
        node.input_count());
  const Value zero = b.Constant(Tensor::Zeros(DType::kFloat32, {1}));
  Range union_range{zero, zero};
  DType dtype = DType::kUint8;
  std::vector<QuantizedTensor> parts;
  for (size_t i = 0; i < count; ++i) {
    const QuantizedTensor& part = parts.emplace_back(GetQuantizedInput(node, i, count + 2 * i));
    union_range = {b.Binary(kMin, union_range.min, part.range.min),
                   b.Binary(kMax, union_range.max, part.range.max)};
    if (part.values.dtype() == DType::kInt8) dtype = DType::kInt8;
  }
  std::vector<Value> rescaled(count);
  for (size_t i = 0; i < count; ++i) {
    rescaled[i] = QuantizeTensor(b, parts[i].ToFloat(b), dtype, union_range).values;
  }
  return SetQuantizedOutputs(node,
                             {layers::Concat(b, rescaled, node.GetInt("dim", 1)), union_range});
}

Value QuantizedAdd(NodeContext& node, Builder& b) {
  const QuantizedTensor left = GetQuantizedInput(node, 0, 2);
  const QuantizedTensor right = GetQuantizedInput(node, 1, 4);
  const Value first = left.ToFloat(b);
  const Value sum = b.Binary(kAdd, first, right.ToFloat(b));
  if (const std::optional<Range> range = ReadCalibratedRange(node, b)) {
    const DType dtype = left.values.dtype();
    return SetQuantizedOutputs(
        node, QuantizeTensor(b, sum, dtype == right.values.dtype() ? dtype : DType::kInt8, *range));
  }
  const Value max_abs = ComputeMaxAbs(b, left.range);
  return SetQuantizedOutputs(
      node, {sum, MakeSymmetricRange(b, b.Binary(kAdd, max_abs, ComputeMaxAbs(b, right.range)))});
}

Value QuantizedMul(NodeContext& node, Builder& b) {
  const QuantizedTensor left = GetQuantizedInput(node, 0, 2);
  const QuantizedTensor right = GetQuantizedInput(node, 1, 4);
  const std::optional<Range> range = ReadCalibratedRange(node, b);
  const bool has_float_output = node.GetBool("enable_float_output");
  const ScaleConvention convention = range || has_float_output ? kHalfInteger : kInteger;
  const Value first = left.ToFloat(b, convention);
  const Value result = b.Binary(kMul, first, right.ToFloat(b, convention));
  if (has_float_output) return result;
  if (range) return SetQuantizedOutputs(node, QuantizeTensor(b, result, DType::kInt8, *range));
  const Value scale = left.GetScale(b, convention);
  return SetQuantizedOutputs(
      node, WrapAccumulators(b, result, b.Binary(kMul, scale, right.GetScale(b, convention))));
}

Value QuantizedBatchNorm(NodeContext& node, Builder& b) {
  const std::optional<Range> range = ReadCalibratedRange(node, b);
  if (!range) Fail("min_calib_range and max_calib_range are required, as they are in MXNet");
  QuantizedTensor x = GetQuantizedInput(node, 0, 5);
  // oneDNN's batch normalization supports only int8.
  if (x.values.dtype() == DType::kUint8) x = QuantizeTensor(b, x.ToFloat(b), DType::kInt8, x.range);
  std::vector<Value> inputs = node.GetInputs();
  inputs[0] = x.ToFloat(b);
  node.SetInputs(inputs);
  BatchNormParams params = ReadBatchNorm(node);
  params.fix_gamma = false;  // This operator ignores the attribute.
  return SetQuantizedOutputs(
      node, QuantizeTensor(b, BuildBatchNorm(node, b, params), DType::kInt8, *range));
}

Value QuantizedEmbedding(NodeContext& node, Builder& b) {
  const Range range = GetQuantizedInput(node, 1, 2).range;
  return SetQuantizedOutputs(node, {Embedding(node, b), range});
}

}  // namespace catamount::mxnet::lower
