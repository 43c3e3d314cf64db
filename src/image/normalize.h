// Vectorized normalization of pixel values.
#pragma once

#include <cstdint>

#include "image/bitmap.h"

namespace catamount {

/// One channel's normalization. It keeps the frameworks' two divisions, to match their rounding.
struct ChannelFormula {
  float operator()(float pixel_value) const {
    return (pixel_value * numerator / denominator - mean) / deviation;
  }

  int byte = 0;  ///< The channel's byte index within a Pixel.
  float numerator = 1;
  float denominator = 1;
  float mean = 0;
  float deviation = 1;
};

/// NormalizePlane takes tiles whose width is a multiple of this.
inline constexpr int64_t kPlaneStep = 16;

/// Writes one channel of `tile`, whose stride_x is 1, to contiguous rows `stride` values apart.
void NormalizePlane(const Bitmap& tile, const ChannelFormula& formula, float* plane,
                    int64_t stride);

}  // namespace catamount
