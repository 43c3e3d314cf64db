// The input and output transforms of Winograd convolution, F(m x m, r x r).
//
// A tile of (m + r - 1)^2 inputs is transformed into as many points. A batched GEMM multiplies each
// point by the filter's and sums over the channels. The sums are transformed into m^2 outputs. The
// interpolation points are infinity and as many of 0, 1, -1, 2 and -2 as the tile needs.
//
// For int8 it is exact. The filter transform is scaled to integers, and the points of both operands
// fit int16, even when FIP adds them: those of the inputs minus 128 are within 100 * 128, and those
// of the filter within 144 * 128. The int32 sums wrap around, and give 4 or 576 times each output,
// modulo 2^32. Multiplying by the modular inverse of 9 removes the odd factor, so only the power of
// two costs range.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/kernels/epilogue_params.h"
#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

struct WinogradTile {
  int size;  ///< m
  int taps;  ///< r
  bool supports_int8 = false;

  constexpr int side() const { return size + taps - 1; }
  constexpr int64_t points() const { return int64_t{side()} * side(); }
};

inline constexpr auto kWinogradTiles =
    std::to_array<WinogradTile>({{2, 3, true}, {3, 3}, {4, 3, true}, {3, 4}, {2, 5}});

inline constexpr int kMaxWinogradPoints = 36;

inline constexpr int kWinogradInt8Offset = 128;

/// An int8 sum, over inputs minus kWinogradInt8Offset, is exact if its magnitude is below this.
constexpr int64_t GetExactWinogradLimit(int size) { return int64_t{1} << (size == 2 ? 29 : 25); }

/// Transforms `tiles` tiles, which are `pixel_step` bytes apart.
struct WinogradInputArgs {
  WinogradTile tile;
  /// Whether the pixels are uint8 and the points int16, instead of f32. That requires an even
  /// number of channels, and AVX2 or AVX-512.
  bool is_int8;
  /// The first tile's pixels in row-major order. Padding points to zeros, or to zero points.
  std::array<const std::byte*, kMaxWinogradPoints> pixels;
  int64_t pixel_step;
  int64_t tiles;
  int64_t channels;
  float* points;  ///< Each is written in whole vectors.
  int64_t point_stride;
  int64_t tile_stride;
};

/// The maximum channel count of an output transform. Its layout is [tile, point, channel].
inline constexpr int64_t kWinogradChannels = 64;

/// Returns the stride between the sums of consecutive tiles: an odd number of cache lines.
constexpr int64_t GetWinogradTileStride(WinogradTile tile) {
  return tile.points() * kWinogradChannels + 16;
}

/// Transforms the points of a line of tiles into `height` x `width` pixels, and adds the bias.
struct WinogradOutputArgs {
  WinogradTile tile;
  const float* points;  ///< Each is read in whole vectors.
  int64_t channels;
  int64_t height;
  int64_t width;
  int64_t image_width;

  /// If not null, the points are int32, and a result is (sum + correction) * scale + bias, without
  /// a fused multiply-add. Only then may the epilogue's matrices be uint8.
  const float* scales;
  const float* corrections;  ///< The bits of int32 values.
  const float* bias;
  EpilogueParams epilogue;
};

extern const Kernel<void(const WinogradInputArgs&)> kWinogradInput;
extern const Kernel<void(const WinogradOutputArgs&)> kWinogradOutput;

/// Returns entry (`point`, `tap`) of the filter transform matrix, scaled as the kernels expect.
constexpr double GetWinogradFilterFactor(WinogradTile tile, int point, int tap, bool is_integer) {
  // Integers need a factor of 2 or 24. At infinity, the kernel applies 8 of the 24 to the sums.
  double scale = 1;
  if (is_integer) scale = tile.size == 2 ? 2 : 24;
  const double at_infinity = scale == 24 ? 3 : scale;
  if (point == tile.side() - 1) return tap < tile.taps - 1 ? 0 : at_infinity;
  constexpr std::array<double, 5> kPoints{0, 1, -1, 2, -2};
  constexpr std::array<std::array<double, 5>, 3> kDivisors{
      {{1, 2, 2}, {2, -2, -6, 6}, {4, -6, -6, 24, 24}}};
  double factor = scale / kDivisors[tile.side() - 4][point];
  for (int power = 0; power < tap; ++power) factor *= kPoints[point];
  return factor;
}

}  // namespace catamount::cpu
