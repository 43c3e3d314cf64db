// Expands integer layers to ONNX's QDQ format: float layers on DequantizeLinear outputs.
#include <algorithm>
#include <cmath>

#include "formats/layers/layout.h"
#include "formats/layers/quantization.h"
#include "formats/lowering.h"
#include "formats/onnx/writer/legalize.h"
#include "graph/reshape_blocks.h"
#include "graph/values.h"

namespace catamount::onnx::writer {
namespace {

using enum op::Binary::Kind;

/// Returns the per-tensor scale that produced `quantized`, or 1 if there is none. Any scale gives
/// the same result, but runtimes expect a QuantizeLinear and its DequantizeLinear to match.
double FindInputScale(Value quantized) {
  while (!Is<op::Quantize>(quantized) && !quantized.node().inputs().empty()) {
    quantized = quantized.input(0);
  }
  return Is<op::Quantize>(quantized) ? GetSplatValue(quantized.input(1)).value_or(1) : 1;
}

/// Whether bias / scale fits int32, as runtimes that quantize the bias require.
bool IsBiasQuantizable(const Node& layer) {
  constexpr float kMaxQuantizedBias = 1 << 30;
  if (!Is<op::Constant>(layer.input(2)) || !Is<op::Constant>(layer.input(3))) return false;
  return std::ranges::equal(
      LoadConstant(layer.input(2)).values<float>(), LoadConstant(layer.input(3)).values<float>(),
      [](float bias, float scale) { return std::abs(bias / scale) < kMaxQuantizedBias; });
}

Value ExpandToQdq(const Op& float_op, const Node& layer, Builder& b) {
  const Value x = layer.input(0);
  const Value weights = layer.input(1);
  const Value input_scale = b.Scalar(FindInputScale(x));
  const std::optional<double> zero = GetSplatValue(layer.input(4));
  const Value zero_point = zero ? b.Scalar(*zero) : layer.input(4);
  const Value weight_scale = b.Binary(kDiv, layer.input(3), input_scale);
  std::vector<Value> operands = {layers::Dequantize(b, x, {input_scale, zero_point}),
                                 layers::Dequantize(b, weights, {.scale = weight_scale, .axis = 0}),
                                 layer.input(2)};
  if (IsBiasQuantizable(layer)) return b.Add(float_op, operands);
  operands[2] = MakeFull(b, 0, {weights.dims()[0]});
  return b.Binary(kAdd, b.Add(float_op, operands), layer.input(2));
}

Dims GetParameterDims(const Node& node) {
  return BroadcastDims(node.input(1).dims(), node.input(2).dims());
}

/// Broadcasts the scale and zero point of the Quantize or Dequantize `node` to one shape.
Expansion BroadcastParameters(const Node& node, Builder& b) {
  if (node.input(1).dims() == node.input(2).dims()) return std::nullopt;
  const Dims dims = GetParameterDims(node);
  return b.Add(node.op(), {node.input(0), layers::BroadcastToDims(b, node.input(1), dims),
                           layers::BroadcastToDims(b, node.input(2), dims)});
}

}  // namespace

Expansion Expand(const op::IntegerConv& conv, const Node& node, Builder& b) {
  return ExpandToQdq(op::Conv{conv.window, conv.groups}, node, b);
}

Expansion Expand(const op::IntegerDense& /*dense*/, const Node& node, Builder& b) {
  return ExpandToQdq(op::Dense{}, node, b);
}

Expansion Expand(const op::Quantize& quantize, const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (quantize.reduce_range) {
    const Value headroom =
        b.Binary(kSub, b.ExpandToRank(b.Scalar(quantize.max_value()), x.rank()), node.input(2));
    return b.Add(
        op::Quantize{quantize.to},
        {b.Binary(kMin, x, b.Binary(kMul, headroom, node.input(1))), node.input(1), node.input(2)});
  }
  if (GetNonUnitAxes(GetParameterDims(node)).size() <= 1) return BroadcastParameters(node, b);
  const Value rounded = b.Unary(op::Unary::Kind::kRound, b.Binary(kDiv, x, node.input(1)));
  return layers::Quantize(b, b.Binary(kAdd, rounded, node.input(2)), {}, quantize.to);
}

Expansion Expand(const op::Dequantize& /*dequantize*/, const Node& node, Builder& b) {
  if (GetNonUnitAxes(GetParameterDims(node)).size() <= 1 && SizeOf(node.input(0).dtype()) == 1) {
    return BroadcastParameters(node, b);
  }
  const Value centered = b.Binary(kSub, b.Cast(node.input(0), DType::kFloat32), node.input(2));
  return b.Binary(kMul, centered, node.input(1));
}

}  // namespace catamount::onnx::writer
