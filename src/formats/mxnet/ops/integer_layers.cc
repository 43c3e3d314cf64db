// Quantized and fused convolutions and fully connected layers.
//
// Each is lowered to its float layer on dequantized operands. Passes turn that into an integer
// layer.
#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "base/dtype.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"
#include "formats/mxnet/ops/quantized_tensor.h"

namespace catamount::mxnet::lower {
namespace {

using enum op::Binary::Kind;

/// Returns the number of weights per output channel.
int64_t GetRowLength(const Tensor& weights) {
  Check(weights.dtype() == DType::kFloat32 && weights.rank() >= 2 && weights.size() > 0,
        "expected float weights, but got {}", ToString(GetTensorType(weights)));
  return weights.size() / weights.shape()[0];
}

std::span<const float> GetPerChannelValues(const Tensor& vector, const Tensor& weights) {
  Check(vector.dtype() == DType::kFloat32 && vector.size() == weights.shape()[0],
        "expected one float for each of {} output channels, but got {}", weights.shape()[0],
        ToString(GetTensorType(vector)));
  return vector.values<float>();
}

struct FloatWeights {
  Tensor weights;  ///< [outputs, ...]
  Tensor bias;     ///< [outputs]
};

/// Folds a batch normalization into `layer`. `statistics` are gamma, beta, mean and variance.
FloatWeights FoldBatchNorm(const FloatWeights& layer, const BatchNormParams& params,
                           std::span<const Tensor, 4> statistics) {
  const int64_t length = GetRowLength(layer.weights);
  const auto bias = GetPerChannelValues(layer.bias, layer.weights);
  const auto gamma = GetPerChannelValues(statistics[0], layer.weights);
  const auto beta = GetPerChannelValues(statistics[1], layer.weights);
  const auto mean = GetPerChannelValues(statistics[2], layer.weights);
  const auto variance = GetPerChannelValues(statistics[3], layer.weights);
  FloatWeights folded{{DType::kFloat32, layer.weights.shape()},
                      {DType::kFloat32, {std::ssize(bias)}}};
  for (size_t i = 0; i < bias.size(); ++i) {
    const auto factor = static_cast<float>((params.fix_gamma ? 1 : gamma[i]) /
                                           std::sqrt(variance[i] + params.epsilon));
    folded.bias.values<float>()[i] = beta[i] + factor * (bias[i] - mean[i]);
    std::ranges::transform(layer.weights.values<float>().subspan(i * length, length),
                           &folded.weights.values<float>()[i * length],
                           [&](float weight) { return weight * factor; });
  }
  return folded;
}

/// Quantizes `weights` to int8, with one range per output channel or one for all. This and
/// FoldBatchNorm reproduce bit for bit what MXNet does when it first runs a fused layer, because a
/// channel's largest weight quantizes to exactly 127.5, a tie.
QuantizedTensor QuantizeWeights(Builder& b, const Tensor& weights, bool per_channel) {
  constexpr float kMaxQuantizedValue = 127.5;
  const int64_t row_length = GetRowLength(weights);
  const int64_t length = per_channel ? row_length : weights.size();
  Tensor quantized(DType::kInt8, weights.shape());
  Tensor maxima(DType::kFloat32, {weights.size() / length});
  for (int64_t i = 0; i < maxima.size(); ++i) {
    const auto row = weights.values<float>().subspan(i * length, length);
    float max_abs = kMaxQuantizedValue * kMinScale;
    for (const float weight : row) max_abs = std::max(max_abs, std::abs(weight));
    maxima.values<float>()[i] = max_abs;
    const float inverse_scale = kMaxQuantizedValue / max_abs;
    std::ranges::transform(row, &quantized.values<int8_t>()[i * length], [&](float weight) {
      return ConvertElement<int8_t>(std::nearbyint(weight * inverse_scale));
    });
  }
  return {b.Constant(quantized), MakeSymmetricRange(b, b.Constant(maxima))};
}

/// The operands of an integer layer.
struct IntegerOperands {
  QuantizedTensor x;
  QuantizedTensor weights;    ///< Its range may have one element per output channel.
  std::optional<Value> bias;  ///< In units of the accumulator scale, not yet rounded.

  /// Returns the scale of the int32 accumulators.
  Value GetAccumulatorScale(Builder& b, ScaleConvention convention) const {
    const Value scale = x.GetScale(b, convention);
    return b.Binary(kMul, scale, weights.GetScale(b, convention));
  }

  void SetBias(Builder& b, Value float_bias, ScaleConvention convention = kHalfInteger) {
    bias = b.Binary(kDiv, float_bias, GetAccumulatorScale(b, convention));
  }

  /// Applies the float lowering `lower` to the dequantized operands.
  Value BuildFloatLayer(NodeContext& layer, Builder& b, Lowering lower,
                        ScaleConvention convention) const {
    const layers::QuantizationParams params{.scale = weights.GetScale(b, convention), .axis = 0};
    std::vector inputs = {x.ToFloat(b, convention), layers::Dequantize(b, weights.values, params)};
    if (bias) {
      const Value rounded = b.Unary(op::Unary::Kind::kRound, *bias);
      inputs.push_back(b.Binary(kMul, rounded, GetAccumulatorScale(b, convention)));
    }
    layer.SetInputs(inputs);
    return lower(layer, b);
  }
};

/// Returns the operands of a layer whose weights and bias are stored as int8. The node's inputs are
/// the tensors, followed by the range of each.
IntegerOperands ReadInt8Operands(NodeContext& node, Builder& b, bool has_bias) {
  const size_t count = has_bias ? 3 : 2;
  IntegerOperands operands{GetQuantizedInput(node, 0, count),
                           GetQuantizedInput(node, 1, count + 2)};
  if (has_bias) operands.SetBias(b, GetQuantizedInput(node, 2, count + 4).ToFloat(b));
  return operands;
}

IntegerOperands QuantizeOperands(Builder& b, const QuantizedTensor& x, const FloatWeights& layer,
                                 bool per_channel) {
  IntegerOperands operands{x, QuantizeWeights(b, layer.weights, per_channel)};
  operands.SetBias(b, b.Constant(layer.bias));
  return operands;
}

FloatWeights ReadFloatWeights(NodeContext& node, bool has_bias) {
  const Tensor weights = node.GetInputTensor(1);
  Check(weights.rank() >= 2, "expected weights of rank 2 or more, but got {}",
        ToString(GetTensorType(weights)));
  return {weights,
          has_bias ? node.GetInputTensor(2) : Tensor::Zeros(DType::kFloat32, {weights.shape()[0]})};
}

/// Sets the outputs of `node` to `y`, which MXNet leaves as the int32 accumulators of `operands`.
Value SetAccumulatorOutputs(NodeContext& node, Builder& b, Value y,
                            const IntegerOperands& operands) {
  const Value scale = operands.GetAccumulatorScale(b, kInteger);
  return SetQuantizedOutputs(node, WrapAccumulators(b, y, scale));
}

/// Returns the first layer of the fused `node`, whose operator must be `op`.
const Layer& GetFirstFusedLayer(NodeContext& node, std::string_view op) {
  // These are redundant with the list of fused layers.
  node.IgnoreAttributes({"with_bn", "with_relu", "with_act", "with_sum", "with_postsum_relu",
                         "with_postsum_act", "with_eltwise"});
  const std::vector<Layer>& fused = node.layer().fused;
  Check(!fused.empty() && fused[0].op == op, "expected a subgraph that starts with {}", op);
  return fused[0];
}

bool IsSum(const Layer& layer) { return layer.op == "elemwise_add"; }

/// Applies `layers` to `y` in order. BatchNorm and elemwise_add take their other operands from the
/// front of `operands`.
Value ApplyFusedLayers(NodeContext& node, Builder& b, std::span<const Layer> layers, Value y,
                       std::span<const Value> operands) {
  for (const Layer& layer : layers) {
    const size_t count = layer.op == "BatchNorm" ? 4 : static_cast<size_t>(IsSum(layer));
    Check(count <= operands.size(), "an input of the fused {} is missing", layer.op);
    std::vector<Value> inputs = {y};
    inputs.insert(inputs.end(), operands.begin(), operands.begin() + static_cast<ptrdiff_t>(count));
    operands = operands.subspan(count);
    NodeContext fused(node, layer);
    fused.SetInputs(inputs);
    y = LowerLayer(fused, b);
  }
  return y;
}

/// Lowers all layers of the fused `node` in float.
Value LowerFusedInFloat(NodeContext& node, Builder& b, NodeContext& first, Lowering lower) {
  std::vector<Value> first_inputs = {node.GetInput(0), node.GetInput(1)};
  if (!first.GetBool("no_bias")) first_inputs.push_back(node.GetInput(2));
  first.SetInputs(first_inputs);
  const Value y = lower(first, b);
  first.CheckAllAttributesRead();
  const std::vector<Value> inputs = node.GetInputs();
  return ApplyFusedLayers(node, b, std::span(node.layer().fused).subspan(1), y,
                          std::span(inputs).subspan(first_inputs.size()));
}

/// Whether MXNet assumes that the output of `layer` is nonnegative, and so stores it as uint8.
bool HasUnsignedOutput(const Layer& layer) {
  constexpr auto kUnsigned = std::to_array<std::string_view>(
      {"relu", "sigmoid", "softrelu", "clip", "square", "sqrt", "exp", "abs"});
  const std::string type = Attributes(layer).GetString("act_type", layer.op);
  return std::ranges::count(kUnsigned, type) > 0;
}

DType GetOutputType(const NodeContext& node) {
  return HasUnsignedOutput(node.layer().fused.back()) ? DType::kUint8 : DType::kInt8;
}

/// MXNet accumulates a fused sum into its `addend`, so the result also saturates in that type.
Value SaturateToAddendType(Builder& b, Value y, Value addend, DType dtype, const Range& range) {
  if (addend.dtype() == dtype) return y;
  if (dtype == DType::kInt8) return b.Add(op::Clamp{}, {y});
  return b.Binary(kMin, y, ScaleBy(b, ComputeScale(b, dtype, range), 127));
}

/// Sets the outputs of `node` from `y`, the float result of its fused layers.
Value SetFusedOutputs(NodeContext& node, Builder& b, Value y, const IntegerOperands& operands,
                      const std::optional<Range>& range) {
  if (!range) return SetAccumulatorOutputs(node, b, y, operands);
  return SetQuantizedOutputs(node, QuantizeTensor(b, y, GetOutputType(node), *range));
}

}  // namespace

Value QuantizedConv(NodeContext& node, Builder& b) {
  IntegerOperands operands = ReadInt8Operands(node, b, !node.GetBool("no_bias"));
  if (operands.x.values.dtype() == DType::kUint8) {
    // Only MXNet's CPU kernel accepts uint8. It dequantizes the input with the int8 scale, and adds
    // the quantized bias to the accumulators without rescaling.
    operands.x.range =
        MakeSymmetricRange(b, ScaleBy(b, ComputeMaxAbs(b, operands.x.range), 255.0 / 127));
    if (operands.bias) operands.bias = b.Cast(node.GetInput(2), DType::kFloat32);
  } else if (operands.bias) {
    operands.SetBias(b, GetQuantizedInput(node, 2, 7).ToFloat(b, kInteger), kInteger);
  }
  const Value y = operands.BuildFloatLayer(node, b, Convolution, kInteger);
  return SetAccumulatorOutputs(node, b, y, operands);
}

Value QuantizedFullyConnected(NodeContext& node, Builder& b) {
  const IntegerOperands operands = ReadInt8Operands(node, b, !node.GetBool("no_bias"));
  const Value y = operands.BuildFloatLayer(node, b, FullyConnected, kInteger);
  return SetAccumulatorOutputs(node, b, y, operands);
}

Value FusedConv(NodeContext& node, Builder& b) {
  NodeContext conv(node, GetFirstFusedLayer(node, "Convolution"));
  const std::optional<Range> range = ReadCalibratedRange(node, b);
  if (!node.GetBool("quantized")) return LowerFusedInFloat(node, b, conv, Convolution);

  // The inputs are data, weights, bias, statistics, addend, and the ranges of data and addend.
  std::span<const Layer> later_layers = std::span(node.layer().fused).subspan(1);
  size_t next_input = conv.GetBool("no_bias") ? 2 : 3;
  FloatWeights weights = ReadFloatWeights(node, next_input == 3);
  if (!later_layers.empty() && later_layers[0].op == "BatchNorm") {
    Attributes norm(later_layers[0]);
    std::array<Tensor, 4> statistics;
    for (Tensor& vector : statistics) vector = node.GetInputTensor(next_input++);
    weights = FoldBatchNorm(weights, ReadBatchNorm(norm), statistics);
    norm.CheckAllAttributesRead();
    later_layers = later_layers.subspan(1);
  }
  const bool has_sum = std::ranges::any_of(later_layers, IsSum);
  const QuantizedTensor x = GetQuantizedInput(node, 0, has_sum ? next_input + 1 : next_input);
  const IntegerOperands operands = QuantizeOperands(b, x, weights, range.has_value());
  const ScaleConvention convention = range ? kHalfInteger : kInteger;

  std::vector<Value> addend;
  if (has_sum) {
    // int32 outputs are consumed with a different convention from the one that produced them.
    const Value accumulator_scale = operands.GetAccumulatorScale(b, convention);
    const Value gain =
        b.Binary(kDiv, accumulator_scale, operands.GetAccumulatorScale(b, kHalfInteger));
    const Value float_addend = GetQuantizedInput(node, next_input, next_input + 3).ToFloat(b);
    addend.push_back(range ? float_addend : b.Binary(kMul, float_addend, gain));
  }
  Value y = ApplyFusedLayers(node, b, later_layers,
                             operands.BuildFloatLayer(conv, b, Convolution, convention), addend);
  conv.CheckAllAttributesRead();
  if (has_sum && range)
    y = SaturateToAddendType(b, y, node.GetInput(next_input), GetOutputType(node), *range);
  return SetFusedOutputs(node, b, y, operands, range);
}

Value FusedFullyConnected(NodeContext& node, Builder& b) {
  NodeContext dense(node, GetFirstFusedLayer(node, "FullyConnected"));
  const std::optional<Range> range = ReadCalibratedRange(node, b);
  const bool has_float_output = node.GetBool("enable_float_output");
  const bool per_channel = node.GetBool("channel_wise_quantize");
  if (!node.GetBool("quantized")) return LowerFusedInFloat(node, b, dense, FullyConnected);

  const bool has_bias = !dense.GetBool("no_bias");
  const IntegerOperands operands =
      per_channel ? QuantizeOperands(b, GetQuantizedInput(node, 0, has_bias ? 3 : 2),
                                     ReadFloatWeights(node, has_bias), true)
                  : ReadInt8Operands(node, b, has_bias);
  const ScaleConvention convention = range || has_float_output ? kHalfInteger : kInteger;
  const Value float_output = operands.BuildFloatLayer(dense, b, FullyConnected, convention);
  dense.CheckAllAttributesRead();
  const Value y =
      ApplyFusedLayers(node, b, std::span(node.layer().fused).subspan(1), float_output, {});
  return has_float_output ? y : SetFusedOutputs(node, b, y, operands, range);
}

}  // namespace catamount::mxnet::lower
