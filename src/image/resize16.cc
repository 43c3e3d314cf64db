// Resizing 16-bit images as Pillow does in its mode "I;16": each pass sums in double precision, and
// rounds to 16 bits.
#include <algorithm>
#include <array>

#include "image/resize.h"

namespace catamount {
namespace {

Bitmap16 FilterRows(const Bitmap16& source, const ResampleFilter& filter) {
  Bitmap16 result({std::ssize(filter.starts), source.height()});
  for (int64_t y = 0; y < result.height(); ++y) {
    for (int64_t x = 0; x < result.width(); ++x) {
      std::array<double, 4> sums{};
      for (int64_t tap = 0; tap < filter.taps; ++tap) {
        const Pixel16& pixel = *source.At(filter.starts[x] + tap, y);
        const double weight = filter.weights[x * filter.taps + tap];
        for (size_t c = 0; c < sums.size(); ++c) sums[c] += pixel[c] * weight;
      }
      std::ranges::transform(sums, result.At(x, y)->begin(), [](double sum) {
        return static_cast<uint16_t>(std::clamp(sum + 0.5, 0.0, 65535.0));
      });
    }
  }
  return result;
}

Bitmap16 FilterColumns(const Bitmap16& source, const ResampleFilter& filter) {
  return FilterRows(source.Transpose(), filter).Transpose();
}

}  // namespace

Bitmap16 Resize16(ImageDecoder image, Interpolation interpolation, ImageSize resized,
                  const Region& window) {
  const ImageSize size = image.size();
  if (resized == size) return std::move(image).Decode16(window);
  const auto make_filter = [&](const ResizeAxis& axis) {
    return interpolation == Interpolation::kOpenCvLinear ? MakeOpenCvFilter(axis)
                                                         : MakePillowFilter(interpolation, axis);
  };
  const ResampleFilter x = make_filter(ResizeAxis::X(size, resized, window));
  const ResampleFilter y = make_filter(ResizeAxis::Y(size, resized, window));
  const Bitmap16 source = std::move(image).Decode16({x.first, y.first, x.length, y.length});
  return IsVerticalPassFirst(size, resized) ? FilterRows(FilterColumns(source, y), x)
                                            : FilterColumns(FilterRows(source, x), y);
}

}  // namespace catamount
