// Pixels in memory.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/memory.h"

namespace catamount {

/// Four bytes in memory: red, green, blue, and one unused.
using Pixel = uint32_t;

inline uint8_t* GetBytes(Pixel* pixels) { return reinterpret_cast<uint8_t*>(pixels); }
inline const uint8_t* GetBytes(const Pixel* pixels) {
  return reinterpret_cast<const uint8_t*>(pixels);
}

/// The same with 16-bit samples.
using Pixel16 = std::array<uint16_t, 4>;

template <class P>
inline constexpr int kSampleBits = sizeof(P) * 8 / 4;

inline uint8_t* GetSamples(Pixel& pixel) { return GetBytes(&pixel); }
inline uint16_t* GetSamples(Pixel16& pixel) { return pixel.data(); }

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  int64_t pixel_count() const { return width * height; }
  ImageSize Transpose() const { return {height, width}; }
  bool operator==(const ImageSize&) const = default;
};

struct Region {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;

  ImageSize size() const { return {width, height}; }
  Region Transpose() const { return {top, left, height, width}; }
};

/// A strided view of shared pixels, so that cropping, flipping and transposing copy nothing.
template <class P>
class BasicBitmap {
 public:
  /// Allocates uninitialized row-major pixels.
  explicit BasicBitmap(ImageSize size)
      : BasicBitmap(size, Allocate(size.pixel_count() * sizeof(P))) {}

  /// Wraps the contiguous rows that `pixels` points to.
  BasicBitmap(ImageSize size, std::shared_ptr<void> pixels)
      : owner_(std::move(pixels)),
        origin_(static_cast<P*>(owner_.get())),
        size_(size),
        stride_y_(size.width) {}

  int64_t width() const { return size_.width; }
  int64_t height() const { return size_.height; }
  /// The horizontal and vertical strides, in pixels.
  int64_t stride_x() const { return stride_x_; }
  int64_t stride_y() const { return stride_y_; }

  P* At(int64_t x, int64_t y) const { return origin_ + x * stride_x_ + y * stride_y_; }

  /// Calls `visit` with a reference to each pixel. It requires stride_x() == 1.
  template <class Visit>
  void ForEachPixel(const Visit& visit) const {
    for (int64_t y = 0; y < height(); ++y) {
      for (P& pixel : std::span(At(0, y), width())) visit(pixel);
    }
  }

  BasicBitmap Crop(const Region& region) const {
    return {owner_, At(region.left, region.top), region.size(), stride_x_, stride_y_};
  }
  BasicBitmap Transpose() const {
    return {owner_, origin_, size_.Transpose(), stride_y_, stride_x_};
  }
  BasicBitmap FlipX() const { return {owner_, At(width() - 1, 0), size_, -stride_x_, stride_y_}; }
  BasicBitmap FlipY() const { return {owner_, At(0, height() - 1), size_, stride_x_, -stride_y_}; }

 private:
  BasicBitmap(std::shared_ptr<void> owner, P* origin, ImageSize size, int64_t stride_x,
              int64_t stride_y)
      : owner_(std::move(owner)),
        origin_(origin),
        size_(size),
        stride_x_(stride_x),
        stride_y_(stride_y) {}

  std::shared_ptr<void> owner_;
  P* origin_;
  ImageSize size_;
  int64_t stride_x_ = 1;
  int64_t stride_y_;
};

using Bitmap = BasicBitmap<Pixel>;
using Bitmap16 = BasicBitmap<Pixel16>;

}  // namespace catamount
