// OpenCV's 8-bit linear resize: 11-bit weights, and intermediate results truncated to 16 bits.
#include <algorithm>
#include <cmath>
#include <vector>

#include "image/resize.h"

namespace catamount {
namespace {

constexpr float kUnitWeight = 2048;

// The two source pixels around an output pixel.
struct Neighbours {
  int64_t low;
  int64_t high;
  int16_t low_weight;
  int16_t high_weight;
  float high_fraction;  ///< `high_weight` before rounding.
};

// Beyond an edge, both neighbours are the same pixel.
std::vector<Neighbours> FindNeighbours(const ResizeAxis& axis) {
  const double step = 1 / (static_cast<double>(axis.to) / static_cast<double>(axis.from));
  const auto clamp_index = [&](int64_t index) {
    return std::clamp<int64_t>(index, 0, axis.from - 1);
  };
  const auto to_fixed_point = [](float fraction) {
    return static_cast<int16_t>(std::rint(fraction * kUnitWeight));
  };
  std::vector<Neighbours> result;
  for (int64_t i = axis.first; i < axis.first + axis.count; ++i) {
    const auto position = static_cast<float>((static_cast<double>(i) + 0.5) * step - 0.5);
    const auto low = static_cast<int64_t>(std::floor(position));
    const float fraction = position - std::floor(position);
    result.push_back({clamp_index(low), clamp_index(low + 1), to_fixed_point(1 - fraction),
                      to_fixed_point(fraction), fraction});
  }
  return result;
}

// Resizes single rows to fixed-point values with seven fractional bits.
class RowResizer {
 public:
  explicit RowResizer(const std::vector<Neighbours>& columns)
      : lows_(columns.size()), highs_(columns.size()) {
    for (const Neighbours& column : columns) {
      indices_.emplace_back(column.low - columns[0].low, column.high - columns[0].low);
      low_weights_.insert(low_weights_.end(), sizeof(Pixel), column.low_weight);
      high_weights_.insert(high_weights_.end(), sizeof(Pixel), column.high_weight);
    }
  }

  void Resize(const Bitmap& source, int64_t y, std::span<int16_t> values) {
    const Pixel* row = source.At(0, y);
    for (size_t x = 0; x < indices_.size(); ++x) {
      lows_[x] = row[indices_[x].first * source.stride_x()];
      highs_[x] = row[indices_[x].second * source.stride_x()];
    }
    const uint8_t* low = GetBytes(lows_.data());
    const uint8_t* high = GetBytes(highs_.data());
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] =
          static_cast<int16_t>((low[i] * low_weights_[i] + high[i] * high_weights_[i]) >> 4);
    }
  }

 private:
  std::vector<std::pair<int64_t, int64_t>> indices_;
  std::vector<int16_t> low_weights_;  // One for each byte of a row.
  std::vector<int16_t> high_weights_;
  std::vector<Pixel> lows_;
  std::vector<Pixel> highs_;
};

void BlendRows(std::span<const int16_t> upper, std::span<const int16_t> lower, Neighbours rows,
               uint8_t* output) {
  for (size_t i = 0; i < upper.size(); ++i) {
    const int sum = ((rows.low_weight * upper[i]) >> 16) + ((rows.high_weight * lower[i]) >> 16);
    output[i] = static_cast<uint8_t>((sum + 2) >> 2);
  }
}

}  // namespace

void ResizeOpenCvLinear(ImageDecoder image, ImageSize resized, const Region& window,
                        const TileSink& sink) {
  const std::vector<Neighbours> xs = FindNeighbours(ResizeAxis::X(image.size(), resized, window));
  const std::vector<Neighbours> ys = FindNeighbours(ResizeAxis::Y(image.size(), resized, window));
  const Region used = {xs[0].low, ys[0].low, xs.back().high - xs[0].low + 1,
                       ys.back().high - ys[0].low + 1};
  const Bitmap source = std::move(image).Decode(used);

  RowResizer resizer(xs);
  std::vector<int16_t> upper(window.width * sizeof(Pixel));
  std::vector<int16_t> lower(upper.size());
  const Bitmap row({window.width, 1});
  for (int64_t y = 0; y < window.height; ++y) {
    resizer.Resize(source, ys[y].low - used.top, upper);
    resizer.Resize(source, ys[y].high - used.top, lower);
    BlendRows(upper, lower, ys[y], GetBytes(row.At(0, 0)));
    sink(row, 0, y);
  }
}

ResampleFilter MakeOpenCvFilter(const ResizeAxis& axis) {
  ResampleFilter filter = {.length = axis.from, .taps = std::min<int64_t>(axis.from, 2)};
  filter.weights.resize(axis.count * filter.taps);
  for (const Neighbours& neighbours : FindNeighbours(axis)) {
    const int64_t start = std::min(neighbours.low, axis.from - filter.taps);
    double* weights = &filter.weights[filter.starts.size() * filter.taps];
    weights[neighbours.low - start] += 1 - neighbours.high_fraction;
    weights[neighbours.high - start] += neighbours.high_fraction;
    filter.starts.push_back(start);
  }
  return filter;
}

}  // namespace catamount
