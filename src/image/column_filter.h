// The inner loop of Pillow's antialiased resize.
#pragma once

#include <cstdint>
#include <vector>

#include "image/bitmap.h"

namespace catamount {

/// The width of a column tile in pixels: one cache line.
inline constexpr int64_t kColumnTileWidth = 16;

/// The number of fractional bits in a weight.
inline constexpr int kWeightBits = 22;

/// A filter along one axis. Output i is a weighted sum of the `taps` inputs starting at starts[i].
struct AxisFilter {
  int64_t taps = 0;
  std::vector<int64_t> starts;
  std::vector<int32_t> weights;  ///< `taps` for each output.
};

/// Filters down the columns of `input`, whose rows are contiguous and kColumnTileWidth wide, into
/// equally wide rows of `output` that are `stride` pixels apart. Each byte is summed in 32 bits,
/// rounded half up and clamped.
void FilterColumnTile(const AxisFilter& filter, const Pixel* input, Pixel* output, int64_t stride);

}  // namespace catamount
