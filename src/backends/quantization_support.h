// The terms in which a back end describes its int8 kernels to the quantizer.
#pragma once

#include <cstdint>

namespace catamount {

/// Bounds on the operands of an integer layer. Each implies the preceding ones, and allows faster
/// kernels that are still exact.
enum class OperandRange : uint8_t {
  kFull,
  /// Any two adjacent weights of an output channel sum to at most kWeightPairLimit in magnitude, so
  /// the sum of their two products fits int16.
  kBoundedPairs,
  /// Inputs and zero points are at most 127, and weights within kReducedWeightLimit.
  kReduced,
};

/// The maximum magnitudes of a weight, of a pair of weights, and of a reduced-range weight.
inline constexpr int kWeightLimit = 127;
inline constexpr int kWeightPairLimit = 128;
inline constexpr int kReducedWeightLimit = 64;

/// The layer sizes below which int8 is not faster than floating point.
struct QuantizationConstraints {
  /// The input channels of a convolution group. Fewer leave most vector lanes unused.
  int64_t min_group_channels = 16;
  /// The weights of a layer with one row per sample. It is bound by reading them, which takes only
  /// microseconds for fewer.
  int64_t min_single_row_weights = 131'072;
  /// The channels of a tensor with per-channel scales. Fewer are fast only with a per-tensor scale.
  int64_t min_per_channel_count = 16;
};

}  // namespace catamount
