// A "layer" here is a Conv, ConvTranspose or Dense with constant weights [outputs, ..., inputs] and
// a constant bias [outputs]. Its channels are the last axis of its input and of its output.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// Limits the nodes between an affine operation and the layers that absorb it, for linear work.
constexpr int kMaxSearchNodes = 32;

bool IsConstantLayer(Value value) {
  return Is<op::Conv, op::ConvTranspose, op::Dense>(value) && Is<op::Constant>(value.input(1)) &&
         Is<op::Constant>(value.input(2));
}

/// Whether a per-channel scale or shift of `value` can be folded into its producer.
bool CanAbsorbOutputAffine(Value value) {
  const bool is_integer = Is<op::IntegerConv, op::IntegerDense>(value) &&
                          Is<op::Constant>(value.input(2)) && Is<op::Constant>(value.input(3));
  return (is_integer || IsConstantLayer(value)) && value.has_one_use();
}

/// Whether `value` is x * c or x + c, where c is too small for regrouping to cause an overflow.
bool IsAffine(Value value) {
  return (IsBinaryWithConstant(value, kMul) || IsBinaryWithConstant(value, kAdd)) &&
         AllElementsSatisfy(value.input(1), [](float c) { return std::abs(c) < 1e12F; });
}

/// Whether `a` broadcasts to the shape of `b`.
bool IsBroadcastableTo(Value a, Value b) { return BroadcastDims(a.dims(), b.dims()) == b.dims(); }

// layer(x, w, b) * c -> layer(x, w * c, b * c)
// layer(x, w, b) + c -> layer(x, w, b + c)
//
// For an integer layer, the factor is folded into its scale.
std::optional<Value> FoldAffineIntoProducer(Builder& builder, Value value) {
  if (!Is<op::Binary>(value)) return std::nullopt;
  const Value layer = value.input(0);
  if (!CanAbsorbOutputAffine(layer) || !IsAffine(value)) return std::nullopt;
  const Value c = value.input(1);
  if (GetVaryingAxis(c) != kNoAxis && GetVaryingAxis(c) != value.rank() - 1) return std::nullopt;

  const auto apply = [&](Value& x) {
    x = builder.Add(value.node().op(), {x, ReshapeAlongAxis(builder, c, 0, x.rank())});
  };
  std::vector<Value> operands = layer.node().inputs();
  if (Is(value, kMul)) apply(operands[IsConstantLayer(layer) ? 1 : 3]);
  apply(operands[2]);
  builder.set_name(layer.node().name());
  return builder.Add(layer.node().op(), operands);
}

// concat(layer, layer) * c -> concat(layer * c', layer * c''), and the same with + c
std::optional<Value> HoistAffineAboveConcat(Builder& builder, Value value) {
  if (!IsAffine(value) || !Is<op::Concat>(value.input(0))) return std::nullopt;
  const Value concat = value.input(0);
  const int axis = value.rank() - 1;
  std::vector<Value> operands = concat.node().inputs();
  if (!concat.has_one_use() || concat.As<op::Concat>()->axis != axis ||
      GetVaryingAxis(value.input(1)) != axis ||
      !std::ranges::all_of(operands, CanAbsorbOutputAffine)) {
    return std::nullopt;
  }
  Dim start;
  for (Value& operand : operands) {
    const Dim count = operand.dims().back();
    operand = builder.Add(value.node().op(),
                          {operand, builder.Slice(value.input(1), axis, start, count)});
    start = start + count;
  }
  return builder.Add(concat.node().op(), operands);
}

// x * a * b -> x * (a * b)
// x + a + b -> x + (a + b)
// (x + a) * b -> x * b + a * b
std::optional<Value> MergeAffine(Builder& builder, Value value) {
  if (!IsAffine(value)) return std::nullopt;
  const Value inner = value.input(0);
  if (!inner.has_one_use() || !IsAffine(inner)) return std::nullopt;
  if (Is(inner, kMul) && Is(value, kAdd)) return std::nullopt;
  const Value a = inner.input(1);
  const Value b = value.input(1);
  if (!IsBroadcastableTo(a, b) && !IsBroadcastableTo(b, a)) return std::nullopt;
  const bool distributes = Is(inner, kAdd) && Is(value, kMul);
  if (Is(inner, kAdd) &&
      HasCancellationRisk(inner.input(0), a, distributes ? GetMaxMagnitude(b) : 1)) {
    return std::nullopt;
  }
  const Value x = distributes ? RebuildWithInput(builder, value, inner.input(0)) : inner.input(0);
  return builder.Add(inner.node().op(), {x, RebuildWithInput(builder, value, a)});
}

// x * gate * c -> x * (gate * c), if the gate is smaller than x
std::optional<Value> MoveScaleToSmallerOperand(Builder& builder, Value value) {
  if (!Is(value, kMul) || !IsAffine(value)) return std::nullopt;
  const Value product = value.input(0);
  if (!Is(product, kMul) || !product.has_one_use()) return std::nullopt;
  for (const int side : {0, 1}) {
    const Value gate = product.input(side);
    if (gate.dims() != product.dims() && !Is<op::Constant>(gate) &&
        IsBroadcastableTo(value.input(1), gate)) {
      return builder.Binary(kMul, product.input(1 - side), RebuildWithInput(builder, value, gate));
    }
  }
  return std::nullopt;
}

/// If a scale or shift along `axis` of its operand commutes with `value`, returns the corresponding
/// axis of `value`.
std::optional<int> GetAxisIfAffineCommutes(Value value, int axis, bool is_shift) {
  bool commutes = false;
  if (const auto* reduce = value.As<op::Reduce>()) {
    commutes =
        reduce->kind == op::Reduce::Kind::kMean && std::ranges::count(reduce->axes, axis) == 0;
  } else if (const auto* pool = value.As<op::Pool>()) {
    commutes = pool->kind != op::Pool::Kind::kMax && !(is_shift && IsPadded(pool->window)) &&
               (axis == kNoAxis || axis == value.rank() - 1);
  }
  return commutes ? axis : GetAxisAfterView(value, axis);
}

/// Whether every use of `value` leads to a layer that can absorb a scale or shift along `axis`. It
/// visits at most `node_budget` nodes.
bool CanAllUsersAbsorb(Value value, int axis, bool is_shift, int& node_budget) {
  return std::ranges::all_of(value.node().users(), [&](const Node* node) {
    const Value user = node->result();
    if (--node_budget < 0) return false;
    if (!IsConstantLayer(user)) {
      const std::optional<int> next = GetAxisIfAffineCommutes(user, axis, is_shift);
      return next && CanAllUsersAbsorb(user, *next, is_shift, node_budget);
    }
    // A shift can be folded only if every tap reads the input at every position.
    const bool skips_taps = Is<op::ConvTranspose>(user) ||
                            (Is<op::Conv>(user) && IsPadded(user.As<op::Conv>()->window));
    return !(is_shift && skips_taps) && (axis == kNoAxis || axis == value.rank() - 1);
  });
}

/// Returns the weights of `layer` as [groups, outputs, taps, inputs], each multiplied by the
/// element of `c` for its input channel.
Value ScaleWeightsByInputChannel(Builder& builder, Value layer, Value c) {
  int64_t groups = 1;
  if (const auto* conv = layer.As<op::Conv>()) groups = conv->groups;
  if (const auto* conv = layer.As<op::ConvTranspose>()) groups = conv->groups;
  const Dims& dims = layer.input(1).dims();
  const Dim taps = ComputeProduct(std::span(dims).subspan(1, dims.size() - 2));
  const Value weights =
      builder.Reshape(layer.input(1), {groups, FloorDiv(dims[0], groups), taps, dims.back()});
  const bool is_scalar = GetVaryingAxis(c) == kNoAxis;
  return builder.Binary(kMul, weights,
                        builder.Reshape(c, is_scalar ? Dims{} : Dims{groups, 1, 1, dims.back()}));
}

/// Returns the root mean square, over the outputs of `layer`, of the norm of an output's weights.
double ComputeLayerGain(Value layer) {
  const Tensor weights = LoadConstant(layer.input(1));
  const std::span<const float> values = weights.values<float>();
  const double square_sum = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
  return std::sqrt(square_sum / static_cast<double>(std::max<int64_t>(weights.shape()[0], 1)));
}

// layer(x * c, w, b) -> layer(x, w * c, b)
// layer(x + c, w, b) -> layer(x, w, b + sum(w * c))
//
// Views and means may lie in between. The rule applies only if every use of x * c can absorb it.
std::optional<Value> FoldAffineIntoConsumer(Builder& builder, Value value) {
  if (!IsConstantLayer(value)) return std::nullopt;
  std::vector<Value> intermediates;
  Value affine = value.input(0);
  for (; GetAxisIfAffineCommutes(affine, kNoAxis, false); affine = affine.input(0)) {
    if (intermediates.size() == kMaxSearchNodes) return std::nullopt;
    intermediates.insert(intermediates.begin(), affine);
  }
  if (!IsAffine(affine)) return std::nullopt;
  const bool is_shift = Is(affine, kAdd);
  const std::optional<int> axis = GetVaryingAxis(affine.input(1));
  int node_budget = kMaxSearchNodes;
  if (!axis || !CanAllUsersAbsorb(affine, *axis, is_shift, node_budget)) return std::nullopt;

  Value x = affine.input(0);
  if (is_shift && HasCancellationRisk(x, affine.input(1), ComputeLayerGain(value)))
    return std::nullopt;
  for (const Value intermediate : intermediates) {
    builder.set_name(intermediate.node().name());
    x = RebuildWithInput(builder, intermediate, x);
  }
  builder.set_name(value.node().name());
  Value weights = value.input(1);
  Value bias = value.input(2);
  const Value scaled_weights = ScaleWeightsByInputChannel(builder, value, affine.input(1));
  if (is_shift) {
    const Value sums = builder.Add(op::Reduce{op::Reduce::Kind::kSum, {2, 3}}, {scaled_weights});
    bias = builder.Binary(kAdd, bias, builder.Reshape(sums, bias.dims()));
  } else {
    weights = builder.Reshape(scaled_weights, weights.dims());
  }
  return builder.Add(value.node().op(), {x, weights, bias});
}

}  // namespace

Rules GetScaleRules() {
  return {CATAMOUNT_RULE(kBounded, FoldAffineIntoProducer),
          CATAMOUNT_RULE(kExact, HoistAffineAboveConcat), CATAMOUNT_RULE(kBounded, MergeAffine),
          CATAMOUNT_RULE(kBounded, MoveScaleToSmallerOperand),
          CATAMOUNT_RULE(kBounded, FoldAffineIntoConsumer)};
}

}  // namespace catamount
