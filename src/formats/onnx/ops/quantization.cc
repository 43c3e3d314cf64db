// Quantized operators. Each is lowered to its float operator between Dequantize and Quantize, so
// that one set of rewrite rules finds the integer layers in every style of quantized model.
#include "formats/layers/quantization.h"

#include <cmath>
#include <limits>

#include "formats/layers/arithmetic.h"
#include "formats/lowering.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

using layers::QuantizationParams;

/// The quantization axes of a matmul's left and right operands.
constexpr int64_t kRows = -2;
constexpr int64_t kColumns = -1;

/// Reads the scale at input `i`, and the optional zero point that follows it.
QuantizationParams ReadParams(NodeContext& node, size_t i, int64_t axis = -1) {
  return {node.GetInput(i), node.GetOptionalInput(i + 1), axis};
}

/// Quantizes as ONNX specifies. The result has the zero point's type, or else `default_dtype`.
Value QuantizeOutput(NodeContext& node, Builder& b, Value x, QuantizationParams params,
                     DType default_dtype) {
  const DType dtype = params.zero_point ? params.zero_point->dtype() : default_dtype;
  if (!params.scale) return layers::Quantize(b, x, params, dtype);
  const Value scale = layers::BroadcastParameter(b, *params.scale, x, params.axis);
  if (node.constant_folder().IsFixed(x) || !node.constant_folder().IsFixed(scale)) {
    // op::Quantize multiplies by the reciprocal, which can round the other way near a tie. That
    // matters for weights, and for a scale computed from the data, which puts round values on ties.
    params.scale.reset();
    return layers::Quantize(b, b.Binary(kDiv, x, scale), params, dtype);
  }
  if (const Tensor* constant = node.constant_folder().FindConstant(scale)) {
    for (const float value : constant->values<float>()) {
      Check(value > 0 && std::isfinite(value), "a scale must be positive, but is {}", value);
    }
  }
  params.scale = scale;
  return layers::Quantize(b, x, params, dtype);
}

/// Expands `parameter`, which has one entry per block along `axis`, to the shape of `x`.
Value ExpandBlocks(Builder& b, Value parameter, Value x, int axis, int64_t block_size) {
  Dims dims = x.dims();
  dims[axis] = CeilDiv(dims[axis], block_size);
  CheckRank(parameter.type(), dims.size());
  for (int i = 0; i < x.rank(); ++i)
    UnifyDims(parameter.dims()[i], dims[i], "numbers of blocks and of their scales");
  const Value blocks = b.Binary(kDiv, b.Add(op::Iota{x.dims()[axis]}), MakeScalar(b, block_size));
  return b.Add(op::Gather{axis}, {parameter, blocks});
}

/// Reads the parameters of a QuantizeLinear or DequantizeLinear.
QuantizationParams ReadQdqParams(NodeContext& node, Builder& b) {
  QuantizationParams params = ReadParams(node, 1, node.GetInt("axis", 1));
  if (const int64_t block_size = node.GetInt("block_size", 0); block_size != 0) {
    Check(block_size > 0, "block_size must be positive, but is {}", block_size);
    const int axis = ResolveAxis(params.axis, node.GetInput(0).rank());
    for (std::optional<Value>* parameter : {&params.scale, &params.zero_point}) {
      if (*parameter) *parameter = ExpandBlocks(b, **parameter, node.GetInput(0), axis, block_size);
    }
    return params;
  }
  Check(params.scale->rank() <= 1, "the scale must be a scalar or a vector, but is {}",
        ToString(params.scale->type()));
  return params;
}

/// Dequantizes input `i`, whose scale and zero point are the next two inputs.
Value ReadOperand(NodeContext& node, Builder& b, size_t i, int64_t axis = -1) {
  return layers::Dequantize(b, node.GetInput(i), ReadParams(node, i + 1, axis));
}

/// Dequantizes the optional int32 bias at input `i` with `scale`.
std::optional<Value> ReadBias(NodeContext& node, Builder& b, size_t i, Value scale) {
  if (!node.HasInput(i)) return std::nullopt;
  return b.Binary(kMul, b.Cast(node.GetInput(i), DType::kFloat32), scale);
}

/// Applies `lower` to the float `operands`, and quantizes with the parameters at `scale_input`.
/// Without a zero point, the result has the type of input `dtype_input`.
Value Requantize(NodeContext& node, Builder& b, Lowering lower, OptionalValues operands,
                 size_t scale_input, size_t dtype_input = 0) {
  const DType dtype = node.GetInput(dtype_input).dtype();
  const QuantizationParams params = ReadParams(node, scale_input);
  node.ReplaceInputs(std::move(operands));
  return QuantizeOutput(node, b, lower(node, b), params, dtype);
}

/// Requantize for an operator that has the attribute `channels_last`.
Value RequantizeImage(NodeContext& node, Builder& b, Lowering lower, OptionalValues operands,
                      size_t scale_input) {
  const bool channels_last = node.GetBool("channels_last");
  if (channels_last) operands[0] = b.ToChannelsFirst(*operands[0]);
  const Value y = Requantize(node, b, lower, std::move(operands), scale_input);
  return channels_last ? b.ToChannelsLast(y) : y;
}

Value MatMulWithBias(Builder& b, Value x, Value weights, std::optional<Value> bias) {
  const Value y = layers::MatMul(b, x, weights);
  return bias ? b.Binary(kAdd, y, *bias) : y;
}

/// Computes the uint8 scale and zero point whose range covers zero and all of input 0.
QuantizationParams ComputeDynamicParams(NodeContext& node, Builder& b) {
  constexpr float kMaxUint8 = 255;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const layers::ValueRange range = layers::ComputeRange(b, node.GetInput(0));
  const Value below = ScaleBy(b, b.Add(op::Clamp{-kInfinity, 0}, {range.min}), -1);
  const Value above = b.Add(op::Clamp{0, kInfinity}, {range.max});
  const Value raw_scale = b.Binary(kDiv, b.Binary(kAdd, above, below), kMaxUint8);
  // An all-zero tensor gets scale 1. Unlike a Select, arithmetic stays on the back end.
  const Value is_zero =
      b.Add(op::Clamp{0, 1}, {b.Binary(kSub, b.Scalar(1), ScaleBy(b, raw_scale, 0x1p126))});
  const Value scale = b.Binary(kAdd, raw_scale, is_zero);
  const Value rounded = b.Unary(op::Unary::Kind::kRound, b.Binary(kDiv, below, scale));
  const Value zero_point = b.Reshape(b.Add(op::Clamp{0, kMaxUint8}, {rounded}), {});
  const Value uint8_zero_point = b.Cast(zero_point, DType::kUint8);
  node.constant_folder().float_equivalents().emplace(uint8_zero_point, zero_point);
  return {b.Reshape(scale, {}), uint8_zero_point};
}

}  // namespace

Value GetInputAsFloat(NodeContext& node, Builder& b, size_t i) {
  const auto& equivalents = node.constant_folder().float_equivalents();
  const auto found = equivalents.find(node.GetInput(i));
  return found != equivalents.end() ? found->second : b.Cast(node.GetInput(i), DType::kFloat32);
}

Value QuantizeLinear(NodeContext& node, Builder& b) {
  node.IgnoreAttributes({"saturate", "precision"});  // saturate applies only to float8 types.
  const int64_t output_type = node.GetInt("output_dtype", 0);
  return QuantizeOutput(node, b, GetInputAsFloat(node, b, 0), ReadQdqParams(node, b),
                        output_type == 0 ? DType::kUint8 : ToDType(output_type));
}

Value DequantizeLinear(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("output_dtype");  // Every float type becomes float32.
  Value x = node.GetInput(0);
  // Dequantize converts to float32 first, so an integer sum need not be more precise than that.
  if (x.dtype() == DType::kInt32 && node.constant_folder().float_equivalents().contains(x)) {
    x = b.Cast(GetInputAsFloat(node, b, 0), DType::kInt32);
  }
  return layers::Dequantize(b, x, ReadQdqParams(node, b));
}

Value InFloat32(NodeContext& node, Builder& b, Lowering lower) {
  const Value x = node.GetInput(0);
  if (!layers::IsEightBit(x.dtype())) return lower(node, b);
  node.ReplaceInputs({layers::Dequantize(b, x)});
  return layers::Quantize(b, lower(node, b), {}, x.dtype());
}

Value QLinearUnary(NodeContext& node, Builder& b, Lowering lower) {
  return Requantize(node, b, lower, {ReadOperand(node, b, 0)}, 3);
}

Value QLinearBinary(NodeContext& node, Builder& b, Lowering lower) {
  return Requantize(node, b, lower, {ReadOperand(node, b, 0), ReadOperand(node, b, 3)}, 6);
}

Value QLinearPool(NodeContext& node, Builder& b, Lowering lower) {
  return RequantizeImage(node, b, lower, {ReadOperand(node, b, 0)}, 3);
}

Value QLinearSoftmax(NodeContext& node, Builder& b) {
  return QLinearUnary(node, b, [](NodeContext& inner, Builder& builder) {
    return BuildSoftmax(builder, inner.GetInput(0), inner.GetInt("axis", -1),
                        inner.GetAttribute<int64_t>("opset"), false);
  });
}

Value QLinearWhere(NodeContext& node, Builder& b) {
  return Requantize(node, b, Where,
                    {node.GetInput(0), ReadOperand(node, b, 1), ReadOperand(node, b, 4)}, 7, 1);
}

Value QLinearConcat(NodeContext& node, Builder& b) {
  OptionalValues parts;
  for (size_t i = 2; node.HasInput(i); i += 3) parts.emplace_back(ReadOperand(node, b, i));
  return Requantize(node, b, Concat, std::move(parts), 0, 2);
}

Value QLinearConv(NodeContext& node, Builder& b) {
  const auto bias = ReadBias(node, b, 8, b.Binary(kMul, node.GetInput(1), node.GetInput(4)));
  return RequantizeImage(node, b, Conv, {ReadOperand(node, b, 0), ReadOperand(node, b, 3, 0), bias},
                         6);
}

Value QLinearMatMul(NodeContext& node, Builder& b) {
  return Requantize(node, b, MatMul,
                    {ReadOperand(node, b, 0, kRows), ReadOperand(node, b, 3, kColumns)}, 6);
}

Value QGemm(NodeContext& node, Builder& b) {
  const Value scale = b.Binary(kMul, node.GetInput(1), node.GetInput(4));
  OptionalValues operands = {ReadOperand(node, b, 0),
                             ReadOperand(node, b, 3, node.GetBool("transB") ? kRows : kColumns),
                             ReadBias(node, b, 6, ScaleBy(b, scale, node.GetFloat("alpha", 1)))};
  if (node.HasInput(7)) return Requantize(node, b, Gemm, std::move(operands), 7);
  node.ReplaceInputs(std::move(operands));
  return Gemm(node, b);
}

Value DynamicQuantizeLinear(NodeContext& node, Builder& b) {
  const QuantizationParams params = ComputeDynamicParams(node, b);
  node.SetOutput(1, *params.scale);
  node.SetOutput(2, *params.zero_point);
  return QuantizeOutput(node, b, node.GetInput(0), params, DType::kUint8);
}

Value DynamicQuantizeMatMul(NodeContext& node, Builder& b) {
  const QuantizationParams params = ComputeDynamicParams(node, b);
  const Value quantized = QuantizeOutput(node, b, node.GetInput(0), params, DType::kUint8);
  const Value x = layers::Dequantize(b, quantized, params);
  return MatMulWithBias(b, x, ReadOperand(node, b, 1, kColumns), node.GetOptionalInput(4));
}

Value MatMulIntegerToFloat(NodeContext& node, Builder& b) {
  const auto dequantize = [&](size_t i, int64_t axis) {
    return layers::Dequantize(b, node.GetInput(i),
                              {node.GetInput(i + 2), node.GetOptionalInput(i + 4), axis});
  };
  const Value x = dequantize(0, kRows);
  return MatMulWithBias(b, x, dequantize(1, kColumns), node.GetOptionalInput(6));
}

}  // namespace catamount::onnx::lower
