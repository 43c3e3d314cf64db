// ResNet v1 downsamples with strided 1x1 convolutions, so three quarters of the preceding block's
// output is never read.

#include <algorithm>

#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

/// The maximum number of elementwise nodes that a stride is hoisted above.
constexpr int kMaxElementwiseDepth = 8;

/// Returns the window of `node` if it is an unpadded, strided 1x1 convolution of `x`, or else null.
const op::Window* MatchSubsamplingWindow(const Node& node, Value x) {
  const auto* conv = node.As<op::Conv>();
  const auto subsamples = [](const op::WindowAxis& axis) {
    return axis.size == 1 && axis.stride > 1;
  };
  const bool matches = conv != nullptr && node.input(0) == x && !IsPadded(conv->window) &&
                       std::ranges::all_of(conv->window, subsamples);
  return matches ? &conv->window : nullptr;
}

/// Rebuilds `x` at only the pixels that the strided 1x1 `window` reads. The producer of `x` is
/// rebuilt only if `is_only_use`; otherwise `x` is sliced. Sets `saves_work` if the stride moves
/// into a convolution.
Value Subsample(Builder& builder, const op::Window& window, Value x, bool is_only_use,
                bool& saves_work, int depth = 0) {
  std::vector<Value> operands = x.node().inputs();
  if (is_only_use && Is<op::Conv>(x)) {
    op::Conv conv = *x.As<op::Conv>();
    for (size_t i = 0; i < window.size(); ++i) conv.window[i].stride *= window[i].stride;
    saves_work = true;
    builder.set_name(x.node().name());
    return builder.Add(conv, operands);
  }
  if (is_only_use && Is<op::Unary, op::Clamp, op::Binary>(x) && depth < kMaxElementwiseDepth) {
    for (Value& operand : operands)
      operand = Subsample(builder, window, operand, operand.has_one_use(), saves_work, depth + 1);
    builder.set_name(x.node().name());
    return builder.Add(x.node().op(), operands);
  }
  for (int axis = 1; axis <= std::ssize(window); ++axis) {
    const op::WindowAxis& spatial = window[axis - 1];
    if (x.dims()[axis] == 1) continue;
    x = builder.Slice(x, axis, 0, spatial.ComputeOutputLength(x.dims()[axis]), spatial.stride);
  }
  return x;
}

// strided_conv(f(conv(x), y)) -> conv(f(strided_conv(x), slice(y))), for a 1x1 outer window
//
// The rule applies only if every user of f is such a convolution. Each one builds the same nodes,
// which common subexpression elimination then merges.
std::optional<Value> HoistStride(Builder& builder, Value value) {
  if (!Is<op::Conv>(value)) return std::nullopt;
  const Value x = value.input(0);
  const op::Window* window = MatchSubsamplingWindow(value.node(), x);
  const auto same_strides = [&](const Node* user) {
    const op::Window* other = MatchSubsamplingWindow(*user, x);
    return other != nullptr && std::ranges::equal(*other, *window, {}, &op::WindowAxis::stride,
                                                  &op::WindowAxis::stride);
  };
  if (window == nullptr || !std::ranges::all_of(x.node().users(), same_strides))
    return std::nullopt;

  bool saves_work = false;
  const Value subsampled = Subsample(builder, *window, x, /*is_only_use=*/true, saves_work);
  op::Conv conv = *value.As<op::Conv>();
  conv.window = op::Window(window->size());
  builder.set_name(value.node().name());
  const Value result = builder.Add(conv, {subsampled, value.input(1), value.input(2)});
  return saves_work && result.dims() == value.dims() ? std::optional(result) : std::nullopt;
}

}  // namespace

Rules GetStrideRules() { return {CATAMOUNT_RULE(kExact, HoistStride)}; }

}  // namespace catamount
