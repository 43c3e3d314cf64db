// QDQ fusion: a Conv or Dense with dequantized input and weights becomes an integer layer.

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/values.h"
#include "passes/dequantize_match.h"
#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// Broadcasts `x`, a scalar or per-channel, to a vector that repeats each channel `repeats` times.
Value BroadcastToChannels(Builder& builder, Value x, const Dim& channels, const Dim& repeats = 1) {
  const Value column = ReshapeAlongAxis(builder, x, 0, 2);
  return builder.Reshape(builder.Add(op::Broadcast{{channels, repeats}}, {column}),
                         {channels * repeats});
}

/// Returns a constant of one element, with the rank of `like`.
Value MakeScalarLike(Builder& builder, double number, Value like) {
  return builder.ExpandToRank(builder.Scalar(number), like.rank());
}

/// Returns `quantized` - `zero_point` in float32.
Value SubtractZeroPoint(Builder& builder, Value quantized, Value zero_point) {
  return builder.Add(op::Dequantize{},
                     {quantized, MakeScalarLike(builder, 1, quantized), zero_point});
}

/// Whether all constant `weights` are within int8's range after subtracting their zero point.
bool FitsInt8(const DequantizeMatch& weights) {
  const Tensor one = Tensor::Of<float>(Shape(weights.source().rank(), 1), {1});
  const Tensor centered = Evaluate(op::Dequantize{}, {LoadConstant(weights.source()), one,
                                                      LoadConstant(weights.zero_point())})[0];
  return std::ranges::all_of(centered.values<float>(),
                             [](float weight) { return weight >= -128 && weight <= 127; });
}

/// The operands of an integer layer, apart from its weights.
struct IntegerOperands {
  Value x;
  Value bias;
  Value scale;
  Value zero_point;
};

/// Builds the integer layer `op`, with the zero point subtracted from `weights`.
Value BuildIntegerLayer(Builder& builder, const Op& op, const DequantizeMatch& weights,
                        const IntegerOperands& operands) {
  const auto layer = [&](Value quantized, Value bias, Value scale) {
    const Value matrix = weights.ApplyViews(builder, builder.Cast(quantized, DType::kInt8));
    return builder.Add(op, {operands.x, matrix, bias, scale, operands.zero_point});
  };
  const Value source = weights.source();
  const bool is_signed = source.dtype() == DType::kInt8;
  if (is_signed && AllElementsSatisfy(weights.zero_point(), [](float zero) { return zero == 0; })) {
    return layer(source, operands.bias, operands.scale);
  }
  if (FitsInt8(weights)) {
    return layer(SubtractZeroPoint(builder, source, weights.zero_point()), operands.bias,
                 operands.scale);
  }
  // w - z = (w - midpoint) - (z - midpoint), and both terms are within int8's range.
  const Value midpoint = MakeScalarLike(builder, is_signed ? 0 : kUnsignedOffset, source);
  const Value offsets = builder.Add(op::Broadcast{source.dims()},
                                    {builder.Binary(kSub, weights.zero_point(), midpoint)});
  const Value main_term =
      layer(SubtractZeroPoint(builder, source, midpoint), operands.bias, operands.scale);
  const Value correction =
      layer(offsets, BroadcastToChannels(builder, builder.Scalar(0), main_term.dims().back()),
            builder.Binary(kMul, operands.scale, -1.0));
  return builder.Binary(kAdd, main_term, correction);
}

Value SkipReshapes(Value value) {
  while (Is<op::Reshape>(value)) value = value.input(0);
  return value;
}

/// Moves the padding of `window` into an explicit Pad of the uint8 `x`, filled with `zero_point`.
Value PadWithZeroPoint(Builder& builder, Value x, Value zero_point, op::Window& window) {
  op::Pad pad{Dims(x.rank(), 0), Dims(x.rank(), 0)};
  for (size_t axis = 0; axis < window.size(); ++axis) {
    pad.before[axis + 1] = std::exchange(window[axis].before, 0);
    pad.after[axis + 1] = std::exchange(window[axis].after, 0);
  }
  const Value source = Is<op::Transpose>(x) ? x.input(0) : x;
  if (Is<op::Quantize>(source) && GetQuantizationAxis(source) == kNoAxis &&
      SkipReshapes(source.input(2)) == SkipReshapes(zero_point)) {
    const Value floats =
        source == x ? source.input(0) : RebuildWithInput(builder, x, source.input(0));
    return RebuildWithInput(builder, source, builder.Add(pad, {floats}));
  }
  const Value padded = builder.Add(pad, {SubtractZeroPoint(builder, x, zero_point)});
  return builder.Add(op::Quantize{}, {padded, MakeScalarLike(builder, 1, x), zero_point});
}

/// Builds `layer` for an input whose per-tensor scale, and maybe zero point, are computed at run
/// time: (sum(x * w) - zero_point * sum(w)) * scale + bias. A constant zero point stays in the
/// integer layer.
Value BuildDynamicLayer(Builder& builder, Value layer, Op op, const DequantizeMatch& weights,
                        IntegerOperands operands, bool has_dynamic_zero_point) {
  const auto to_scalar = [&](Value x) {
    return ReshapeAlongAxis(builder, x, kNoAxis, layer.rank());
  };
  const Dim& outputs = layer.dims().back();
  std::optional<Value> correction;
  if (has_dynamic_zero_point) {
    const Value zero_point = to_scalar(operands.zero_point);
    if (auto* conv = std::get_if<op::IntegerConv>(&op); conv != nullptr && IsPadded(conv->window)) {
      operands.x = PadWithZeroPoint(builder, operands.x, zero_point, conv->window);
    }
    // It precedes the layer, so that a back end can subtract it in the layer's epilogue.
    Axes axes(layer.input(1).rank() - 1);
    std::iota(axes.begin(), axes.end(), 1);
    const Value sums = builder.Add(op::Reduce{op::Reduce::Kind::kSum, axes}, {layer.input(1)});
    correction = builder.Binary(kMul, zero_point, builder.Reshape(sums, {outputs}));
    operands.zero_point =
        BroadcastToChannels(builder, builder.Scalar(0, DType::kUint8), operands.x.dims().back());
  }
  Value y = BuildIntegerLayer(
      builder, op, weights,
      {operands.x, BroadcastToChannels(builder, builder.Scalar(0), outputs),
       BroadcastToChannels(builder, weights.scale(), outputs), operands.zero_point});
  if (correction) y = builder.Binary(kSub, y, *correction);
  return builder.Binary(kAdd, builder.Binary(kMul, y, to_scalar(operands.scale)), operands.bias);
}

// layer(dequantize(x), dequantize(w), bias) -> integer_layer(x, w, bias, scales, zero points)
std::optional<Value> FuseIntegerLayer(Builder& builder, Value value) {
  const auto* conv = value.As<op::Conv>();
  if (conv != nullptr ? conv->window.size() != 2 : !Is<op::Dense>(value)) return std::nullopt;
  const std::optional<DequantizeMatch> input = DequantizeMatch::Match(value.input(0));
  const std::optional<DequantizeMatch> weights = DequantizeMatch::Match(value.input(1));
  if (!input || !weights || !IsQuantizedConstant(value.input(1)) || weights->axis > 0 ||
      ComputeProduct(value.input(1).dims()) == 0) {
    return std::nullopt;
  }
  const bool is_static = input->HasConstantParameters();
  if (input->axis != kNoAxis && (!is_static || input->axis != value.rank() - 1))
    return std::nullopt;
  // A per-channel input scale can be factored out only if each sum reads a single channel.
  if (GetVaryingAxis(input->scale()) != kNoAxis && value.input(1).dims().back() != 1) {
    return std::nullopt;
  }

  IntegerOperands operands{input->BuildQuantizedView(builder), value.input(2), input->scale(),
                           input->zero_point()};
  if (const Value x = operands.x; x.dtype() == DType::kInt8) {
    operands.x =
        builder.Add(op::Quantize{},
                    {SubtractZeroPoint(builder, x, MakeScalarLike(builder, 0, x)),
                     MakeScalarLike(builder, 1, x), MakeScalarLike(builder, kUnsignedOffset, x)});
    operands.zero_point = builder.Binary(kAdd, operands.zero_point, kUnsignedOffset);
  }
  Op op = op::IntegerDense{};
  if (conv != nullptr) op = op::IntegerConv{conv->window, conv->groups};
  if (!Is<op::Constant>(input->zero_point())) {
    return BuildDynamicLayer(builder, value, op, *weights, operands, true);
  }
  operands.zero_point = BroadcastToChannels(
      builder, builder.Cast(operands.zero_point, DType::kUint8), operands.x.dims().back());
  if (!is_static) return BuildDynamicLayer(builder, value, op, *weights, operands, false);

  const Dim scale_count = ComputeProduct(operands.scale.dims());
  operands.scale = builder.Binary(kMul,
                                  BroadcastToChannels(builder, operands.scale, scale_count,
                                                      FloorDiv(value.dims().back(), scale_count)),
                                  ReshapeAlongAxis(builder, weights->scale(), 0, 1));
  return BuildIntegerLayer(builder, op, *weights, operands);
}

}  // namespace

Rules GetIntegerLayerRules() { return {CATAMOUNT_RULE(kBounded, FuseIntegerLayer)}; }

}  // namespace catamount
