// Resizing, bit for bit as Pillow and OpenCV do it.
//
// Each function computes only `window` of the image at the size `resized`, and decodes only the
// pixels that contribute to it. It passes the result to `sink` in tiles that fit the cache.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "image/bitmap.h"
#include "image/decoder.h"
#include "image/preprocessing.h"

namespace catamount {

/// Receives a tile whose top-left corner is at (x, y) of the window, valid only during the call.
using TileSink = std::function<void(const Bitmap& tile, int64_t x, int64_t y)>;

/// Pillow's Image.resize with NEAREST.
void ResizeNearest(ImageDecoder image, ImageSize resized, const Region& window,
                   const TileSink& sink);

/// The same with BILINEAR, BICUBIC or LANCZOS.
void ResizeAntialiased(ImageDecoder image, Interpolation interpolation, ImageSize resized,
                       const Region& window, const TileSink& sink);

/// OpenCV's resize with INTER_LINEAR, which does not antialias.
void ResizeOpenCvLinear(ImageDecoder image, ImageSize resized, const Region& window,
                        const TileSink& sink);

/// Any of those for a 16-bit `image`, in one tile.
Bitmap16 Resize16(ImageDecoder image, Interpolation interpolation, ImageSize resized,
                  const Region& window);

/// Each pass rounds its result, so their order affects the pixels. This is Pillow 13's order.
inline bool IsVerticalPassFirst(ImageSize source, ImageSize resized) {
  const int64_t lost_rows = source.height - resized.height;
  return lost_rows > 0 && lost_rows > 2 * (source.width - resized.width);
}

/// One axis of a resize from `from` to `to` pixels, of which `count` are computed, starting at
/// `first`.
struct ResizeAxis {
  static ResizeAxis X(ImageSize source, ImageSize resized, const Region& window) {
    return {source.width, resized.width, window.left, window.width};
  }
  static ResizeAxis Y(ImageSize source, ImageSize resized, const Region& window) {
    return {source.height, resized.height, window.top, window.height};
  }

  int64_t from;
  int64_t to;
  int64_t first;
  int64_t count;
};

/// The weights along one axis. It reads `length` source pixels starting at `first`, and output i is
/// a weighted sum of the `taps` pixels starting at first + starts[i].
struct ResampleFilter {
  int64_t first = 0;
  int64_t length = 0;
  int64_t taps = 0;
  std::vector<int64_t> starts;
  std::vector<double> weights;  ///< `taps` for each output.
};

/// `interpolation` is one of Pillow's.
ResampleFilter MakePillowFilter(Interpolation interpolation, const ResizeAxis& axis);
ResampleFilter MakeOpenCvFilter(const ResizeAxis& axis);

}  // namespace catamount
