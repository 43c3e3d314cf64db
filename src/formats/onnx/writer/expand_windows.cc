// Padding, windows and filters that ONNX's attributes cannot describe.
#include <algorithm>
#include <limits>
#include <utility>

#include "formats/layers/windows.h"
#include "formats/lowering.h"
#include "formats/onnx/writer/legalize.h"

namespace catamount::onnx::writer {
namespace {

using enum op::Binary::Kind;

/// Whether the padding is static and, for a pool, smaller than the window.
bool HasStaticPadding(const op::Window& window, bool is_pool) {
  return std::ranges::all_of(window, [&](const op::WindowAxis& axis) {
    return axis.before.is_number() && axis.after.is_number() &&
           (!is_pool || std::max(axis.before.number(), axis.after.number()) < axis.size);
  });
}

/// Whether the padding is SAME_UPPER. Runtimes disagree on it with dilation or stride > size.
bool HasSamePadding(const op::Window& window, Value x) {
  for (size_t i = 0; i < window.size(); ++i) {
    const op::WindowAxis& axis = window[i];
    const Dim total = layers::ComputeSamePadding(axis, x.dims()[i + 1]);
    if (axis.dilation != 1 || axis.size < axis.stride || axis.before != FloorDiv(total, 2) ||
        axis.before + axis.after != total) {
      return false;
    }
  }
  return true;
}

/// Moves the padding of `window` into an explicit Pad of `x`.
Value ExtractPadding(Builder& b, Value x, op::Window& window, double fill) {
  op::Pad pad{Dims(x.rank(), 0), Dims(x.rank(), 0), op::Pad::Mode::kConstant, fill};
  for (size_t i = 0; i < window.size(); ++i) {
    pad.before[i + 1] = std::exchange(window[i].before, 0);
    pad.after[i + 1] = std::exchange(window[i].after, 0);
  }
  return b.Add(pad, {x});
}

/// Replaces ceil_mode, on which opsets and runtimes disagree, by extra padding.
Value RemoveCeilMode(op::Pool pool, const Node& node, Builder& b) {
  Value x = node.input(0);
  pool.ceil_mode = false;
  op::Window counted = pool.window;
  bool overhangs = false;
  for (size_t i = 0; i < counted.size(); ++i) {
    op::WindowAxis& axis = pool.window[i];
    const Dim& length = x.dims()[i + 1];
    const Dim& positions = node.result().dims()[i + 1];
    const Dim slack = axis.before + length + axis.after - axis.span();
    if (FloorDiv(slack, axis.stride) + 1 == positions) continue;
    axis.after = length.is_number()
                     ? Max((positions - 1) * axis.stride + axis.span() - axis.before - length, 0)
                     : Min(axis.after + axis.stride, axis.span()) - 1;
    counted[i].after = Min(counted[i].after, axis.after);
    overhangs = overhangs || counted[i].after != axis.after;
  }
  if (pool.kind == op::Pool::Kind::kPaddedMean && overhangs) {
    pool.kind = op::Pool::Kind::kMean;
    for (size_t i = 0; i < counted.size(); ++i) {
      pool.window[i].before = 0;
      pool.window[i].after = pool.window[i].after - counted[i].after;
    }
    x = ExtractPadding(b, x, counted, 0);
  }
  return b.Add(pool, {x});
}

/// Expands the op::Resize `node` to a weighted sum of gathered elements.
Value ExpandToGather(const Node& node, Builder& b) {
  const op::Resize& resize = *node.As<op::Resize>();
  const Value x = node.input(0);
  const op::Resize::Taps taps = resize.ComputeTaps(x.dims()[resize.axis].number());
  const int64_t length = resize.length.number();
  const op::Gather gather{resize.axis};
  if (taps.width == 1) return b.Add(gather, {x, b.Constant(Tensor::Of({length}, taps.sources))});
  Shape shape(x.rank() + 1, 1);
  shape[resize.axis] = length;
  shape[resize.axis + 1] = taps.width;
  const Value gathered =
      b.Add(gather, {x, b.Constant(Tensor::Of({length, taps.width}, taps.sources))});
  const Value terms = b.Binary(kMul, gathered, b.Constant(Tensor::Of(shape, taps.weights)));
  return b.Reshape(b.Add(op::Reduce{op::Reduce::Kind::kSum, {resize.axis + 1}}, {terms}),
                   node.result().dims());
}

}  // namespace

Expansion Expand(const op::Conv& conv, const Node& node, Builder& b) {
  if (HasStaticPadding(conv.window, false) || HasSamePadding(conv.window, node.input(0))) {
    return std::nullopt;
  }
  op::Conv unpadded = conv;
  const Value x = ExtractPadding(b, node.input(0), unpadded.window, 0);
  return b.Add(unpadded, {x, node.input(1), node.input(2)});
}

Expansion Expand(const op::ConvTranspose& conv, const Node& node, Builder& b) {
  const Dims zero_dims(conv.window.size(), 0);
  if (HasStaticPadding(conv.window, false) && conv.output_padding == zero_dims) return std::nullopt;
  op::ConvTranspose unpadded{conv.window, conv.groups, zero_dims};
  op::Pad ends{Dims(node.result().rank(), 0), Dims(node.result().rank(), 0)};
  for (size_t i = 0; i < unpadded.window.size(); ++i) {
    ends.before[i + 1] = -std::exchange(unpadded.window[i].before, 0);
    ends.after[i + 1] = conv.output_padding[i] - std::exchange(unpadded.window[i].after, 0);
  }
  const Value zeros = MakeFull(b, 0, {node.result().dims().back()});
  const Value full = b.Add(unpadded, {node.input(0), node.input(1), zeros});
  return b.Binary(kAdd, b.Add(ends, {full}), node.input(2));
}

Expansion Expand(const op::Pool& pool, const Node& node, Builder& b) {
  if (pool.ceil_mode) return RemoveCeilMode(pool, node, b);
  const Value x = node.input(0);
  if (HasStaticPadding(pool.window, true) || HasSamePadding(pool.window, x)) return std::nullopt;
  const auto on_padded = [&](Value operand, double fill) {
    op::Pool unpadded = pool;
    const Value padded = ExtractPadding(b, operand, unpadded.window, fill);
    return b.Add(unpadded, {padded});
  };
  if (pool.kind == op::Pool::Kind::kMax) {
    return on_padded(x, -std::numeric_limits<double>::infinity());
  }
  if (pool.kind == op::Pool::Kind::kPaddedMean) return on_padded(x, 0);
  Dims plane = x.dims();
  plane.front() = plane.back() = 1;
  const Value coverage = on_padded(MakeFull(b, 1, plane), 0);
  return b.Binary(kDiv, on_padded(x, 0),
                  b.Add(op::Clamp{std::numeric_limits<float>::min()}, {coverage}));
}

// ONNX Runtime's LRN supports only rank 4, odd sizes, and positive alpha and beta.
Expansion Expand(const op::Lrn& lrn, const Node& node, Builder& b) {
  const Value x = node.input(0);
  if (x.rank() == 4 && lrn.size % 2 == 1 && lrn.alpha > 0 && lrn.beta > 0) return std::nullopt;
  const op::Pool mean{op::Pool::Kind::kPaddedMean,
                      {{.size = lrn.size, .before = (lrn.size - 1) / 2, .after = lrn.size / 2}}};
  const Dims rows = {ComputeProduct(std::span(x.dims()).first(x.rank() - 1)), x.dims().back(), 1};
  const Value mean_square =
      b.Reshape(b.Add(mean, {b.Reshape(b.Binary(kMul, x, x), rows)}), x.dims());
  const Value base = b.Binary(kAdd, ScaleBy(b, mean_square, lrn.alpha), lrn.bias);
  return b.Binary(kMul, x, b.Binary(kPow, base, -lrn.beta));
}

// ONNX crops before it pads, whereas op::Pad may repeat cropped elements.
Expansion Expand(const op::Pad& pad, const Node& node, Builder& b) {
  const Dims zero_dims(pad.before.size(), 0);
  if (pad.before == zero_dims && pad.after == zero_dims) return node.input(0);
  const auto crops = [](const Dim& amount) { return amount.GetUpperBound() < 0; };
  if (std::ranges::none_of(pad.before, crops) && std::ranges::none_of(pad.after, crops)) {
    return std::nullopt;
  }
  op::Pad outward = pad;
  std::ranges::replace_if(outward.before, crops, 0);
  std::ranges::replace_if(outward.after, crops, 0);
  Value y = b.Add(outward, {node.input(0)});
  for (int axis = 0; axis < y.rank(); ++axis) {
    y = b.Slice(y, axis, outward.before[axis] - pad.before[axis], node.result().dims()[axis]);
  }
  return y;
}

Expansion Expand(const op::Resize& resize, const Node& node, Builder& b) {
  const Value x = node.input(0);
  const bool is_nearest = resize.filter < op::Resize::Filter::kLinear;
  if (x.dtype() != DType::kFloat32) {
    const Value y = b.Add(resize, {b.Cast(x, DType::kFloat32)});
    return b.Cast(is_nearest || IsFloat(x.dtype()) ? y : b.Unary(op::Unary::Kind::kRound, y),
                  x.dtype());
  }
  const bool has_scale = FindExactScale(node).has_value();
  if (resize.scale > 0 && !has_scale) return ExpandToGather(node, b);
  const Dim& input_length = x.dims()[resize.axis];
  if (!resize.length.is_number() || !input_length.is_number()) return std::nullopt;
  if (!is_nearest) {
    // ONNX Resize interpolates at exact positions, so rounded ones need explicit weights.
    op::Resize exact = resize;
    exact.arithmetic = op::Resize::Arithmetic::kExact;
    const bool is_exact = resize.ComputeTaps(input_length.number()).weights ==
                          exact.ComputeTaps(input_length.number()).weights;
    return is_exact ? std::nullopt : Expansion(ExpandToGather(node, b));
  }
  // Runtimes round positions in different ways, and so may take another neighbor.
  op::Resize as_onnx_runtime = resize;
  as_onnx_runtime.arithmetic = op::Resize::Arithmetic::kFloat32Divide;
  const bool depends_on_rounding = !has_scale ||
                                   resize.coordinates == op::Resize::Coordinates::kAlignCorners ||
                                   resize.ComputeTaps(input_length.number()).sources !=
                                       as_onnx_runtime.ComputeTaps(input_length.number()).sources;
  return depends_on_rounding ? Expansion(ExpandToGather(node, b)) : std::nullopt;
}

}  // namespace catamount::onnx::writer
