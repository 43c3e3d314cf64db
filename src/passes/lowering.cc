// ConvTranspose is lowered to a sub-pixel convolution. Along an axis with stride s, output q * s +
// r is the sum over j of x[q - j] * w[j * s + r]. So each sub-pixel offset r is an ordinary
// convolution of x. One Conv computes all offsets as extra channels, and a pixel shuffle
// interleaves them.

#include "base/integer.h"
#include "passes/match.h"
#include "passes/rules.h"
#include "passes/transposes.h"

namespace catamount {
namespace {

/// One spatial axis of a ConvTranspose, split into `count` sub-pixel offsets.
struct SubpixelAxis {
  SubpixelAxis(const op::WindowAxis& axis, const Dim& input, const Dim& output)
      : count(axis.stride) {
    // A dilation that is a multiple of the stride is kept. Any other becomes zero weights.
    window.dilation = axis.dilation % count == 0 ? axis.dilation / count : 1;
    spacing = axis.dilation / window.dilation;
    window.size = CeilDiv((axis.size - 1) * spacing + 1, count);
    const Dim skipped = Min(FloorDiv(axis.before, count), window.span() - 1);
    window.before = window.span() - 1 - skipped;
    window.after = Max(CeilDiv(axis.before + output, count) - input, 0);
    start = axis.before - skipped * count;
  }

  int64_t count;
  int64_t spacing = 1;  ///< The distance between original taps in the padded kernel.
  op::WindowAxis window;
  Dim start;  ///< The index of the first output among the interleaved sub-pixels.
};

Value PadToShape(Builder& builder, Value x, const Dims& dims) {
  op::Pad pad{Dims(dims.size(), 0), dims};
  for (int axis = 0; axis < x.rank(); ++axis) pad.after[axis] = dims[axis] - x.dims()[axis];
  return builder.Add(pad, {x});
}

/// Converts [outputs, kernel..., inputs] to [groups * offsets... * outputs / groups, taps...,
/// inputs].
Value BuildSubpixelWeights(Builder& builder, Value weights, int64_t groups,
                           std::span<const SubpixelAxis> axes) {
  const Dim outputs = weights.dims().front();
  const Dim inputs = weights.dims().back();
  const int rank = static_cast<int>(axes.size());
  for (int i = 0; i < rank; ++i) {
    const Dims dims = weights.dims();
    const Dim outer = ComputeProduct(std::span(dims).first(i + 1));
    const Dim inner = ComputeProduct(std::span(dims).subspan(i + 2));
    const Dim& size = dims[i + 1];
    const int64_t taps = axes[i].window.size;
    Value w = builder.Reshape(weights, {outer, size, 1, inner});
    w = PadToShape(builder, w, {outer, size, axes[i].spacing, inner});
    w = builder.Reshape(w, {outer, size * axes[i].spacing, inner});
    w = PadToShape(builder, w, {outer, taps * axes[i].count, inner});
    w = builder.Slice(builder.Reshape(w, {outer, taps, axes[i].count, inner}), 1, taps - 1, taps,
                      -1);
    Dims padded_dims = dims;
    padded_dims[i + 1] = taps * axes[i].count;
    weights = builder.Reshape(w, padded_dims);
  }
  Dims split = {groups, FloorDiv(outputs, groups)};
  Dims merged = {outputs};
  Axes last = {1};
  for (const SubpixelAxis& axis : axes) {
    last.push_back(static_cast<int>(split.size()));
    split.insert(split.end(), {axis.window.size, axis.count});
    merged[0] = merged[0] * axis.count;
    merged.emplace_back(axis.window.size);
  }
  last.push_back(static_cast<int>(split.size()));
  split.push_back(inputs);
  merged.push_back(inputs);
  const op::Transpose subpixels_first = op::Transpose::MoveAxesLast(last, 2 * rank + 3);
  return builder.Reshape(builder.Add(subpixels_first, {builder.Reshape(weights, split)}), merged);
}

/// Pixel shuffle from [batch, spatial..., groups * offsets... * channels / groups] to `dims`.
Value InterleaveSubpixels(Builder& builder, Value y, int64_t groups,
                          std::span<const SubpixelAxis> axes, const Dims& dims) {
  const int rank = static_cast<int>(axes.size());
  Dims split = y.dims();
  split.back() = groups;
  Dims merged = dims;
  Axes order = {0};
  for (int i = 0; i < rank; ++i) {
    split.emplace_back(axes[i].count);
    merged[i + 1] = split[i + 1] * axes[i].count;
    order.insert(order.end(), {i + 1, rank + 2 + i});
  }
  split.push_back(FloorDiv(dims.back(), groups));
  order.insert(order.end(), {rank + 1, 2 * rank + 2});
  y = builder.Reshape(builder.Transpose(builder.Reshape(y, split), order), merged);
  for (int i = 0; i < rank; ++i) y = builder.Slice(y, i + 1, axes[i].start, dims[i + 1]);
  return y;
}

bool IsOnlyUsedByActivation(Value layer) {
  return layer.has_one_use() && Is<op::Unary, op::Clamp>(layer.node().users()[0]->result());
}

// f(conv_transpose(x)) -> shuffle(f(conv(x))), where the activation f is optional
std::optional<Value> LowerConvTranspose(Builder& builder, Value value) {
  const bool is_activation = Is<op::Unary, op::Clamp>(value);
  const Value layer = is_activation ? value.input(0) : value;
  const auto* deconv = layer.As<op::ConvTranspose>();
  if (deconv == nullptr || IsOnlyUsedByActivation(layer) != is_activation) return std::nullopt;

  const int64_t groups = deconv->groups;
  std::vector<SubpixelAxis> axes;
  op::Conv conv{.groups = groups};
  Dim subpixel_count = 1;
  for (size_t i = 0; i < deconv->window.size(); ++i) {
    axes.emplace_back(deconv->window[i], layer.input(0).dims()[i + 1], layer.dims()[i + 1]);
    conv.window.push_back(axes.back().window);
    subpixel_count = subpixel_count * axes.back().count;
  }
  builder.set_name(layer.node().name());
  const Value weights = BuildSubpixelWeights(builder, layer.input(1), groups, axes);
  const Dim outputs_per_group = FloorDiv(layer.dims().back(), groups);
  Value bias = builder.Reshape(layer.input(2), {groups, 1, outputs_per_group});
  bias = builder.Add(op::Broadcast{{groups, subpixel_count, outputs_per_group}}, {bias});
  Value y =
      builder.Add(conv, {layer.input(0), weights, builder.Reshape(bias, {weights.dims()[0]})});
  if (is_activation) y = RebuildWithInput(builder, value, y);
  return InterleaveSubpixels(builder, y, groups, axes, layer.dims());
}

// transpose(x) -> reshape(x), where only axes of length 1 move
//
// This runs late because, until then, such a transpose determines the layout of later operators.
std::optional<Value> ReplaceTransposeWithReshape(Builder& builder, Value value) {
  if (!Is<op::Transpose>(value) || IsCostlyTranspose(value)) return std::nullopt;
  return builder.Reshape(value.input(0), value.dims());
}

}  // namespace

Rules GetLoweringRules() {
  return {CATAMOUNT_RULE(kExact, LowerConvTranspose),
          CATAMOUNT_RULE(kExact, ReplaceTransposeWithReshape)};
}

}  // namespace catamount
