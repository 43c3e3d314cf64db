// The contract of the GEMM microkernels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cpu/kernels/epilogue_params.h"
#include "base/integer.h"

namespace catamount::cpu {

/// Microkernels read both operands in 32-bit words, and accumulate in 32-bit lanes.
enum class OperandType : uint8_t {
  kFloat32,
  kScaledInt16,  ///< f32 operands, which packing scales and rounds to int16.
  kInt8,         ///< A uint8 LHS and an int8 RHS.
  /// int16 operands. The output is the wrapping int32 sums, in whole vectors and with no epilogue.
  kExactInt16,
};

/// How a microkernel multiplies.
///
/// The fast inner product (FIP; Winograd, 1968) moves work from the multipliers to separate adders:
///
///     x0*w0 + x1*w1 = (x0 + w1)*(x1 + w0) - x0*x1 - w0*w1
///
/// The last two terms are summed once per row and once per column. One such step and one plain step
/// cover three words with two multiplications and two additions. The one or two words that remain
/// at the end of a row take plain steps.
///
/// For kInt8 it requires OperandRange::kReduced. kFipInt8Offset is added to w1 and subtracted from
/// w0, so that the two sums fit uint8 and int8.
struct Arithmetic {
  OperandType operands = OperandType::kFloat32;
  bool uses_fip = false;

  constexpr bool is_integer() const { return operands >= OperandType::kInt8; }
  /// Whether packing divides each LHS row and RHS column by a scale; see pack_lhs.h.
  constexpr bool scales_rows() const {
    return operands == OperandType::kScaledInt16 || (uses_fip && operands == OperandType::kFloat32);
  }
  /// The rows of a packed slice that hold its ColumnScaling.
  constexpr int64_t header_rows() const {
    return uses_fip || operands != OperandType::kFloat32 ? 2 : 0;
  }
  /// Returns the words that `source_words` occupy after packing.
  constexpr int64_t GetPackedWords(int64_t source_words) const {
    return operands == OperandType::kScaledInt16 ? (source_words + 1) / 2 : source_words;
  }
};

inline constexpr int kFipInt8Offset = 64;

/// An int8 LHS is read in groups of KR <= 64 elements, and so by up to this much past a row's end.
inline constexpr int64_t kLhsPaddingBytes = 63;

/// The per-column terms of a packed RHS. A packed LHS has the same for each row.
struct ColumnScaling {
  const float* scales = nullptr;  ///< Multiplies the column's sums.
  /// The accumulators' initial bits. For FIP, minus the sum of w0*w1. For kInt8, also minus the
  /// column's dot product with the zero points.
  const float* corrections = nullptr;
};

/// A pointer to each segment of each LHS row, so that a convolution needs no im2col copy. Word k
/// of segment s of row r is pointers[s * stride + r][offset + k].
struct IndirectionBuffer {
  const void* const* pointers;
  int64_t stride = 0;
  int64_t offset = 0;
  int64_t segments = 1;
  int64_t depth;  ///< Words per segment.
};

/// Splits packed LHS rows into batches of at most one row per lane, such that all register tiles
/// have nearly the same height.
class RowBatches {
 public:
  constexpr RowBatches(int64_t rows, int64_t lanes)
      : tiles_per_batch_(lanes / GetTileRows(lanes)),
        tile_count_(CeilDiv(rows, GetTileRows(lanes))),
        min_rows_(rows / tile_count_),
        taller_count_(rows - min_rows_ * tile_count_) {}

  constexpr int64_t count() const { return CeilDiv(tile_count_, tiles_per_batch_); }
  /// Returns the first row of `batch`, or the row count for batch count().
  constexpr int64_t GetBegin(int64_t batch) const {
    const int64_t tile = std::min(batch * tiles_per_batch_, tile_count_);
    return tile * min_rows_ + std::min(tile, taller_count_);
  }
  constexpr int64_t GetSize(int64_t batch) const { return GetBegin(batch + 1) - GetBegin(batch); }

 private:
  static constexpr int64_t GetTileRows(int64_t lanes) {
    return lanes == 8 ? 6 : std::min<int64_t>(lanes, 8);
  }

  int64_t tiles_per_batch_;
  int64_t tile_count_;
  int64_t min_rows_;
  int64_t taller_count_;  ///< The tiles that have one more row.
};

/// A microkernel multiplies any number of LHS rows by one slice of one RHS panel:
///
///     result[r][c] = bias[c] + sum over k of lhs[r][k] * rhs[k][c]
///
/// Per-column arrays are read in whole vectors.
struct GemmArgs {
  IndirectionBuffer lhs;  ///< With `packed_lhs`, only its depth is set, in packed words.
  const float* packed_lhs = nullptr;
  const float* rhs;
  int64_t rows;
  int64_t columns;  ///< At most NR.
  ColumnScaling column_scaling;
  bool stores_int32 = false;  ///< For kExactInt16.

  const float* bias = nullptr;
  EpilogueParams epilogue;  ///< Its matrices are f32 or, for kInt8, may be uint8.

  /// The RHS of the next call, or null. This call prefetches as many bytes of it as `rhs` has.
  const float* next_rhs = nullptr;
};

}  // namespace catamount::cpu
