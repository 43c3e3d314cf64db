// Pooling and interpolation layers.
#include <array>
#include <limits>

#include "base/check.h"
#include "base/integer.h"
#include "formats/caffe/node_context.h"
#include "formats/caffe/ops/windows.h"
#include "formats/layers/layout.h"
#include "formats/layers/windows.h"

namespace catamount::caffe {
namespace {

using enum op::Binary::Kind;
using Method = schema::Pooling::Method;

constexpr float kEmptyMaximum = std::numeric_limits<float>::lowest();

/// Applies op::Pool, and appends the empty windows that only Caffe has: without padding, Caffe
/// keeps a last window that starts beyond the input, which occurs if the stride exceeds the kernel
/// size.
Value BuildMaxOrMeanPool(Builder& b, Value x, bool is_max, const op::Window& window,
                         bool ceil_mode) {
  using Kind = op::Pool::Kind;
  const bool is_padded = window[0].before != 0 || window[1].before != 0;
  op::Pool pool = {is_padded ? Kind::kPaddedMean : Kind::kMean, window};
  if (is_max) pool.kind = Kind::kMax;
  Dims ceil_lengths;
  for (int i = 0; i < 2; ++i) {
    const op::WindowAxis& axis = window[i];
    Check(axis.before.number() < axis.size, "the padding {} must be less than the kernel size {}",
          axis.before, axis.size);
    const Dim max_offset = x.dims()[i + 2] + 2 * axis.before - axis.size;
    ceil_lengths.push_back(CeilDiv(max_offset, axis.stride) + 1);
    pool.ceil_mode |= ceil_mode && ceil_lengths[i] != FloorDiv(max_offset, axis.stride) + 1;
  }
  const Value y = layers::Pool(b, pool, x);
  const Dims zeros(4, 0);
  const Dims empty = {0, 0, ceil_lengths[0] - y.dims()[2], ceil_lengths[1] - y.dims()[3]};
  if (is_padded || !ceil_mode || empty == zeros) return y;
  return b.Add(op::Pad{.before = zeros, .after = empty, .value = is_max ? kEmptyMaximum : 0}, {y});
}

Value BuildPool(Builder& b, Value x, Method method, const op::Window& window, bool ceil_mode) {
  if (method != schema::Pooling::STOCHASTIC) {
    return BuildMaxOrMeanPool(b, x, method == schema::Pooling::MAX, window, ceil_mode);
  }
  // At inference, stochastic pooling is a mean in which each value is its own weight.
  const Value mean = BuildMaxOrMeanPool(b, x, false, window, ceil_mode);
  const Value squares = BuildMaxOrMeanPool(b, b.Binary(kMul, x, x), false, window, ceil_mode);
  const Value zero = b.Scalar(0);
  return b.Select(b.Binary(kLess, zero, mean), b.Binary(kDiv, squares, mean), zero);
}

/// Returns the index in its channel of `x` at which each of `maxima` first occurs in its window.
Value BuildMaxIndices(Builder& b, Value x, Value maxima, const op::Window& window) {
  const Dims plane = {x.dims()[2], x.dims()[3]};
  const Dims output_dims = {maxima.dims()[2], maxima.dims()[3]};
  const Value flat_indices =
      b.Reshape(b.Cast(b.Add(op::Iota{ComputeProduct(plane)}), DType::kFloat32), plane);
  const std::vector<Value> values = ExtractTaps(b, x, window, output_dims, kEmptyMaximum);
  const std::vector<Value> indices = ExtractTaps(b, flat_indices, window, output_dims, -1);
  Value result = b.Scalar(-1);
  for (size_t tap = values.size(); tap-- > 0;) {
    result = b.Select(b.Binary(kEqual, values[tap], maxima), indices[tap], result);
  }
  return result;
}

Tops Pooling(NodeContext& node, Builder& b) {
  const schema::Pooling& param = node.spec().pooling_param();
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  const bool is_max = param.pool() == schema::Pooling::MAX;
  const bool has_mask = is_max && node.spec().top_size() > 1;
  op::Window window;
  if (param.global_pooling()) {
    Check(!param.has_kernel_size() && !param.has_kernel_h() && param.pad() == 0 &&
              param.pad_h() == 0 && param.pad_w() == 0,
          "global_pooling cannot be combined with a kernel size or padding");
    if (!has_mask && param.pool() != schema::Pooling::STOCHASTIC) {
      return {layers::GlobalPool(b, is_max ? op::Reduce::Kind::kMax : op::Reduce::Kind::kMean, x)};
    }
    window = {{x.dims()[2].number()}, {x.dims()[3].number()}};
  } else {
    window = ReadWindow(param);
  }
  const bool ceil_mode = param.round_mode() == schema::Pooling::CEIL && param.ceil_mode();
  const Value y = BuildPool(b, x, param.pool(), window, ceil_mode);
  return has_mask ? Tops{y, BuildMaxIndices(b, x, y, window)} : Tops{y};
}

/// Pyramid level i pools over a grid of 2^i by 2^i bins.
Tops SpatialPyramid(NodeContext& node, Builder& b) {
  constexpr uint32_t kMaxPyramidHeight = 16;
  const schema::Spp& param = node.spec().spp_param();
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  Check(param.pyramid_height() >= 1 && param.pyramid_height() <= kMaxPyramidHeight,
        "pyramid_height must be from 1 to {}", kMaxPyramidHeight);
  Tops levels;
  for (uint32_t level = 0; level < param.pyramid_height(); ++level) {
    const int64_t bins = int64_t{1} << level;
    op::Window window;
    for (const int axis : {2, 3}) {
      const int64_t length = x.dims()[axis].number();
      const int64_t size = CeilDiv(length, bins);
      const int64_t padding = (size * bins - length + 1) / 2;
      window.push_back({size, size, 1, padding, padding});
    }
    levels.push_back(BuildPool(b, x, param.pool(), window, true));
  }
  if (levels.size() == 1) return levels;
  for (Value& level : levels) level = layers::Flatten(b, level, 1);
  return {b.Add(op::Concat{1}, levels)};
}

/// Returns Interp's output length along `axis`, given the input `length` after cropping.
Dim ComputeInterpLength(NodeContext& node, int axis, const Dim& length) {
  const schema::Interp& param = node.spec().interp_param();
  const bool has_size = param.has_height() && param.has_width();
  const bool has_factor = param.has_shrink_factor() || param.has_zoom_factor();
  Check(int{has_size} + int{has_factor} + std::ssize(node.GetInputs()) == 2,
        "expected exactly one of: height and width, shrink_factor or zoom_factor, a second bottom");
  if (has_size) return axis == 2 ? param.height() : param.width();
  if (!has_factor) return node.GetInput(1).dims()[axis];
  Check(param.shrink_factor() >= 1 && param.zoom_factor() >= 1,
        "shrink_factor and zoom_factor must be positive");
  return FloorDiv(length - 1, param.shrink_factor()) * param.zoom_factor() + 1;
}

/// The bilinear resize of DeepLab and PSPNet, with aligned corners.
Tops Interp(NodeContext& node, Builder& b) {
  const schema::Interp& param = node.spec().interp_param();
  Check(param.pad_beg() <= 0 && param.pad_end() <= 0, "pad_beg and pad_end must not be positive");
  for (const Value bottom : node.GetInputs()) CheckRank(bottom.type(), 4);
  Value x = node.GetInput(0);
  for (const int axis : {2, 3}) {
    const Dim length = x.dims()[axis] + param.pad_beg() + param.pad_end();
    x = b.Slice(x, axis, -Dim(param.pad_beg()), length);
    x = b.Add(op::Resize{.axis = axis,
                         .length = ComputeInterpLength(node, axis, length),
                         .coordinates = op::Resize::Coordinates::kAlignCorners},
              {x});
  }
  return {x};
}

}  // namespace

std::span<const LayerLowering> GetPoolingLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"Interp", Interp, 1, 2},
      {"Pooling", Pooling},
      {"SPP", SpatialPyramid},
  });
  return kTable;
}

}  // namespace catamount::caffe
