// Depthwise convolution kernels.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/epilogue_params.h"
#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

/// Computes one output line. For each vector of channels, `weights` holds a vector of biases and
/// then a vector for each tap, in row-major order.
struct DepthwiseArgs {
  const float* in;  ///< The input line that `first_tap_row` reads.
  int64_t in_stride;
  int64_t in_width;
  int64_t tap_row_stride;  ///< Between the input lines of consecutive tap rows.
  int64_t first_tap_row;   ///< The other tap rows read padding.
  int64_t end_tap_row;
  int64_t kernel_height;

  int64_t kernel_width;
  int64_t stride;
  int64_t dilation;
  int64_t padding;

  const float* weights;
  /// For int8, the result is sum * scale + bias, without a fused multiply-add. Null for floats.
  const float* scales;
  int64_t channels;
  EpilogueParams epilogue;  ///< No addend. The output is f32 or uint8.
  int64_t out_width;
};

inline constexpr int kMaxDepthwiseInputLines = 6;

/// Returns how many output lines kDepthwise3x3 computes at once, for a `stride` of 1 or 2.
constexpr int GetMaxDepthwiseLines(int64_t stride, int registers) {
  return stride == 1 && registers > 16 ? 4 : 2;
}

extern const Kernel<void(const DepthwiseArgs&)> kDepthwise;

/// Computes `line_count` output lines with a 3x3 window. `in_lines` replaces `in`: it has every
/// input line that they read, as f32 or fp16, with a line of zeros for padding.
extern const Kernel<void(const DepthwiseArgs&, const void* const* in_lines, StorageType,
                         int64_t line_count)>
    kDepthwise3x3;

}  // namespace catamount::cpu
