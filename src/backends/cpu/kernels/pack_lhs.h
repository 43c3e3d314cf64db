// GEMM packing of the left-hand side (LHS), for microkernels that do not read it in place.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/gemm.h"

namespace catamount::cpu {

/// Packing reads this many pointers past the last row of each segment. They must be valid.
inline constexpr int64_t kExtraRowPointers = 16;

/// Returns the words that packing `rows` rows of `words` packed words writes, overrun included.
constexpr int64_t GetPackedLhsSize(int64_t rows, int64_t words, int64_t lanes) {
  return (RowBatches(rows, lanes).count() * (2 + words) + lanes) * lanes;
}

/// Transposes the rows into consecutive RowBatches, with a row in each lane. A batch is a vector of
/// scales, a vector of corrections, and a vector for each word of each segment. A register tile
/// then reads one stream, and a sum along a row never crosses lanes.
///
/// Floats are divided by their row's scale, which is 0 for a row of zeros. Integers are unchanged.
///
/// For kFloat32, the scale is the power of two that brings the row's RMS into [1, 2).
///
/// For kScaledInt16, the results are rounded. The scale keeps each within 2^14, so that two can be
/// added, and the row's L2 norm within 2^15.5, so that by the Cauchy-Schwarz inequality no dot
/// product overflows int32. It is NaN for a row that is not finite.
///
/// A correction is minus the sum that the FIP steps give for the row if the other operand is zero.
/// For kInt8, computing it requires AVX-512 VNNI.
struct PackLhsArgs {
  Arithmetic arithmetic;
  IndirectionBuffer in;
  int64_t segment_step = 0;  ///< Added to `in.offset` for each further segment.
  /// For kScaledInt16: null, or an equalization factor for each of a row's segments * depth values.
  const float* factors = nullptr;
  int64_t rows;
  float* out;
};

extern const Kernel<void(const PackLhsArgs&)> kPackLhs;

}  // namespace catamount::cpu
