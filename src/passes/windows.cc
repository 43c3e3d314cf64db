#include <algorithm>
#include <limits>

#include "graph/values.h"
#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

/// A window that includes the padding of a removed Pad, with that Pad's operand and fill value.
struct PaddedWindow {
  Value x;
  op::Window window;
  double fill = 0;
};

/// Also matches transpose(pad(x)), which remains when the Pad applies to the model's input.
std::optional<PaddedWindow> FoldPadIntoWindow(Builder& builder, Value operand, op::Window window) {
  const auto* transpose = operand.As<op::Transpose>();
  const Value padded = transpose != nullptr ? operand.input(0) : operand;
  const auto* pad = padded.As<op::Pad>();
  if (pad == nullptr || pad->mode != op::Pad::Mode::kConstant) return std::nullopt;
  const Dims before = transpose != nullptr ? transpose->Apply(pad->before) : pad->before;
  const Dims after = transpose != nullptr ? transpose->Apply(pad->after) : pad->after;
  const auto may_crop = [](const Dim& amount) { return amount.GetLowerBound() < 0; };
  for (const Dims& amounts : {before, after}) {
    if (amounts.front() != 0 || amounts.back() != 0) return std::nullopt;
    if (std::ranges::any_of(amounts, may_crop)) return std::nullopt;
  }
  for (size_t axis = 0; axis < window.size(); ++axis) {
    window[axis].before = window[axis].before + before[axis + 1];
    window[axis].after = window[axis].after + after[axis + 1];
  }
  const Value x = padded.input(0);
  return PaddedWindow{transpose != nullptr ? builder.Add(*transpose, {x}) : x, window, pad->value};
}

// conv(pad(x, 0)) -> conv(x), with wider padding
std::optional<Value> FoldPadIntoConv(Builder& builder, Value value) {
  const auto* conv = value.As<op::Conv>();
  if (conv == nullptr) return std::nullopt;
  const std::optional<PaddedWindow> folded =
      FoldPadIntoWindow(builder, value.input(0), conv->window);
  if (!folded || folded->fill != 0) return std::nullopt;
  return builder.Add(op::Conv{folded->window, conv->groups, conv->precision},
                     {folded->x, value.input(1), value.input(2)});
}

/// Whether the per-tensor `quantize` maps `fill` to each of `zero_points`.
bool QuantizesToZeroPoint(double fill, Value quantize, Value zero_points) {
  const std::optional<float> scale = GetScalar(quantize.input(1));
  const std::optional<float> zero_point = GetScalar(quantize.input(2));
  if (!scale || !zero_point || !Is<op::Constant>(zero_points)) return false;
  return std::ranges::all_of(LoadConstant(zero_points).values<uint8_t>(), [&](uint8_t quantized) {
    return quantized == fill / *scale + *zero_point;
  });
}

// integer_conv(quantize(pad(x))) -> integer_conv(quantize(x)), with wider padding
std::optional<Value> FoldPadIntoIntegerConv(Builder& builder, Value value) {
  const auto* conv = value.As<op::IntegerConv>();
  if (conv == nullptr) return std::nullopt;
  std::vector<Value> operands = value.node().inputs();
  const bool is_transposed = Is<op::Transpose>(operands[0]);
  const Value quantize = is_transposed ? operands[0].input(0) : operands[0];
  if (!Is<op::Quantize>(quantize)) return std::nullopt;
  Value floats = quantize.input(0);
  if (is_transposed) floats = RebuildWithInput(builder, operands[0], floats);
  const std::optional<PaddedWindow> folded = FoldPadIntoWindow(builder, floats, conv->window);
  if (!folded || !QuantizesToZeroPoint(folded->fill, quantize, operands.back()))
    return std::nullopt;
  operands[0] = RebuildWithInput(builder, quantize, folded->x);
  return builder.Add(op::IntegerConv{folded->window, conv->groups}, operands);
}

/// Whether the fill value can never change the maximum of a window.
bool IsFillIgnoredByMax(const PaddedWindow& padded) {
  if (padded.fill == -std::numeric_limits<double>::infinity()) return true;
  const auto* clamp = padded.x.As<op::Clamp>();
  return clamp != nullptr && clamp->low >= padded.fill && clamp->high >= padded.fill &&
         AlwaysOverlapsInput(padded.window);
}

// pool(pad(x)) -> pool(x), with wider padding
std::optional<Value> FoldPadIntoPool(Builder& builder, Value value) {
  using enum op::Pool::Kind;
  const auto* pool = value.As<op::Pool>();
  if (pool == nullptr) return std::nullopt;
  const std::optional<PaddedWindow> folded =
      FoldPadIntoWindow(builder, value.input(0), pool->window);
  if (!folded || !(pool->kind == kMax ? IsFillIgnoredByMax(*folded) : folded->fill == 0))
    return std::nullopt;
  // A mean cannot count one part of its padding and skip another.
  if (pool->kind == kMean && IsPadded(pool->window)) return std::nullopt;
  const Value result = builder.Add(
      op::Pool{pool->kind == kMax ? kMax : kPaddedMean, folded->window, pool->ceil_mode},
      {folded->x});
  // ceil_mode drops a last window that starts in the padding, which now includes the Pad's.
  if (result.dims() != value.dims()) return std::nullopt;
  return result;
}

// pool(x) with a single window over all of x -> reduce(x)
std::optional<Value> ReplaceGlobalPoolWithReduce(Builder& builder, Value value) {
  const auto* pool = value.As<op::Pool>();
  if (pool == nullptr || IsPadded(pool->window) || value.dtype() != DType::kFloat32)
    return std::nullopt;
  op::Reduce reduce{pool->kind == op::Pool::Kind::kMax ? op::Reduce::Kind::kMax
                                                       : op::Reduce::Kind::kMean};
  for (int axis = 1; axis <= std::ssize(pool->window); ++axis) {
    const op::WindowAxis& spatial = pool->window[axis - 1];
    if (spatial.span() != spatial.size || value.input(0).dims()[axis] != spatial.size)
      return std::nullopt;
    reduce.axes.push_back(axis);
  }
  return builder.Add(reduce, {value.input(0)});
}

}  // namespace

Rules GetWindowRules() {
  return {CATAMOUNT_RULE(kExact, FoldPadIntoConv), CATAMOUNT_RULE(kExact, FoldPadIntoIntegerConv),
          CATAMOUNT_RULE(kExact, FoldPadIntoPool),
          CATAMOUNT_RULE(kExact, ReplaceGlobalPoolWithReduce)};
}

}  // namespace catamount
