// The order of the floating-point operations must match Pillow's, to round weights identically.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <vector>

#include "base/integer.h"
#include "image/column_filter.h"
#include "image/resize.h"

namespace catamount {
namespace {

struct Kernel {
  double radius;
  double (*evaluate)(double distance);
};

double EvaluateTriangle(double x) { return std::max(1 - x, 0.0); }

// Keys's cubic with a = -0.5.
double EvaluateCubic(double x) {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double EvaluateSinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double EvaluateLanczos(double x) { return x < 3 ? EvaluateSinc(x) * EvaluateSinc(x / 3) : 0; }

double GetSourceStep(const ResizeAxis& axis) {
  return static_cast<double>(axis.from) / static_cast<double>(axis.to);
}

ResampleFilter MakeFilter(const Kernel& kernel, const ResizeAxis& axis) {
  const double step = GetSourceStep(axis);
  // Downscaling widens the kernel, which provides the antialiasing.
  const double widening = std::max(step, 1.0);
  const double radius = kernel.radius * widening;
  const auto centre = [&](int64_t i) { return (static_cast<double>(axis.first + i) + 0.5) * step; };
  const auto bound = [&](int64_t i, double offset) {
    return std::clamp<int64_t>(static_cast<int64_t>(std::floor(centre(i) + offset + 0.5)), 0,
                               axis.from);
  };
  const int64_t first = bound(0, -radius);
  const int64_t last = bound(axis.count - 1, radius);

  // Shorter filters are padded with zero weights, so that the inner loop has a constant length.
  ResampleFilter filter = {.first = first, .length = last - first};
  for (int64_t i = 0; i < axis.count; ++i) {
    filter.taps = std::max(filter.taps, bound(i, radius) - bound(i, -radius));
  }
  filter.weights.resize(axis.count * filter.taps);
  std::vector<double> exact;
  for (int64_t i = 0; i < axis.count; ++i) {
    const int64_t begin = bound(i, -radius);
    const int64_t end = bound(i, radius);
    exact.clear();
    for (int64_t x = begin; x < end; ++x) {
      const double distance = (static_cast<double>(x) - centre(i) + 0.5) * (1 / widening);
      exact.push_back(kernel.evaluate(std::abs(distance)));
    }
    const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
    const int64_t start = std::min(begin, last - filter.taps);
    filter.starts.push_back(start - first);
    std::ranges::transform(exact, &filter.weights[i * filter.taps + begin - start],
                           [&](double weight) { return weight / total; });
  }
  return filter;
}

AxisFilter ToFixedPoint(const ResampleFilter& filter) {
  AxisFilter fixed = {filter.taps, filter.starts, std::vector<int32_t>(filter.weights.size())};
  std::ranges::transform(filter.weights, fixed.weights.begin(), [](double weight) {
    return static_cast<int32_t>(std::lround(weight * (1 << kWeightBits)));
  });
  return fixed;
}

// Copies the columns of `source` from `left` into `columns`, and pads it with zeros if it is wider.
void LoadColumnTile(const Bitmap& source, int64_t left, const Bitmap& columns) {
  const int64_t width = std::min(kColumnTileWidth, source.width() - left);
  const int64_t step = source.stride_x();
  for (int64_t y = 0; y < source.height(); ++y) {
    const Pixel* from = source.At(left, y);
    Pixel* to = columns.At(0, y);
    if (width == kColumnTileWidth) {
#pragma GCC unroll 16
      for (int64_t x = 0; x < kColumnTileWidth; ++x) to[x] = from[x * step];
    } else {
      for (int64_t x = 0; x < kColumnTileWidth; ++x) to[x] = x < width ? from[x * step] : 0;
    }
  }
}

// Filters horizontally and then vertically. Both passes filter down the columns of a column tile,
// where one weight applies to a whole vector, so the first pass reads the image transposed.
void FilterSeparably(const Bitmap& source, const AxisFilter& horizontal, const AxisFilter& vertical,
                     const TileSink& sink) {
  const int64_t width = std::ssize(horizontal.starts);
  const int64_t height = std::ssize(vertical.starts);
  const Bitmap columns({kColumnTileWidth, std::max(source.width(), source.height())});

  const Bitmap transposed({RoundUp(source.height(), kColumnTileWidth), width});
  for (int64_t y = 0; y < source.height(); y += kColumnTileWidth) {
    LoadColumnTile(source.Transpose(), y, columns);
    FilterColumnTile(horizontal, columns.At(0, 0), transposed.At(y, 0), transposed.stride_y());
  }

  const Bitmap first_pass = transposed.Transpose().Crop({0, 0, width, source.height()});
  const Bitmap tile({kColumnTileWidth, height});
  for (int64_t x = 0; x < width; x += kColumnTileWidth) {
    LoadColumnTile(first_pass, x, columns);
    FilterColumnTile(vertical, columns.At(0, 0), tile.At(0, 0), tile.stride_y());
    sink(tile.Crop({0, 0, std::min(kColumnTileWidth, width - x), height}), x, 0);
  }
}

std::vector<int64_t> ComputeNearestIndices(const ResizeAxis& axis) {
  // Pillow accumulates the steps, and the rounding errors of that sum decide the ties.
  const double step = GetSourceStep(axis);
  double position = step / 2;
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < axis.first + axis.count; ++i) {
    if (i >= axis.first) indices.push_back(std::min(static_cast<int64_t>(position), axis.from - 1));
    position += step;
  }
  return indices;
}

}  // namespace

void ResizeNearest(ImageDecoder image, ImageSize resized, const Region& window,
                   const TileSink& sink) {
  const std::vector<int64_t> xs =
      ComputeNearestIndices(ResizeAxis::X(image.size(), resized, window));
  const std::vector<int64_t> ys =
      ComputeNearestIndices(ResizeAxis::Y(image.size(), resized, window));
  const Region used = {xs[0], ys[0], xs.back() - xs[0] + 1, ys.back() - ys[0] + 1};
  const Bitmap source = std::move(image).Decode(used);

  const Bitmap row({window.width, 1});
  for (int64_t y = 0; y < window.height; ++y) {
    std::ranges::transform(xs, row.At(0, 0),
                           [&](int64_t x) { return *source.At(x - used.left, ys[y] - used.top); });
    sink(row, 0, y);
  }
}

void ResizeAntialiased(ImageDecoder image, Interpolation interpolation, ImageSize resized,
                       const Region& window, const TileSink& sink) {
  const ImageSize size = image.size();
  const ResampleFilter x = MakePillowFilter(interpolation, ResizeAxis::X(size, resized, window));
  const ResampleFilter y = MakePillowFilter(interpolation, ResizeAxis::Y(size, resized, window));
  const Bitmap source = std::move(image).Decode({x.first, y.first, x.length, y.length});
  if (IsVerticalPassFirst(size, resized)) {
    FilterSeparably(
        source.Transpose(), ToFixedPoint(y), ToFixedPoint(x),
        [&](const Bitmap& tile, int64_t top, int64_t left) { sink(tile.Transpose(), left, top); });
  } else {
    FilterSeparably(source, ToFixedPoint(x), ToFixedPoint(y), sink);
  }
}

ResampleFilter MakePillowFilter(Interpolation interpolation, const ResizeAxis& axis) {
  if (interpolation == Interpolation::kBilinear) return MakeFilter({1, EvaluateTriangle}, axis);
  if (interpolation == Interpolation::kBicubic) return MakeFilter({2, EvaluateCubic}, axis);
  if (interpolation == Interpolation::kLanczos) return MakeFilter({3, EvaluateLanczos}, axis);
  return {.length = axis.from,
          .taps = 1,
          .starts = ComputeNearestIndices(axis),
          .weights = std::vector<double>(axis.count, 1)};
}

}  // namespace catamount
