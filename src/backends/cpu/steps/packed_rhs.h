// GEMM packing of the right-hand side (RHS), which is usually the weights.
#pragma once

#include <vector>

#include "backends/cpu/microkernel.h"
#include "backends/cpu/range.h"

namespace catamount::cpu {

/// Rounds `floats` up to an odd number of cache lines. Rows at that stride use all cache sets.
inline int64_t GetOddLineStride(int64_t floats) { return RoundUp(floats + 16, 32) - 16; }

/// Fills `pointers` with the addresses of `count` rows, `stride` elements apart.
template <class T>
void FillRowPointers(const void** pointers, const T* first, int64_t stride, int64_t count) {
#pragma GCC unroll 4
  for (int64_t row = 0; row < count; ++row) pointers[row] = first + row * stride;
}

/// Part of a GEMM's depth, in source words: several whole segments, or part of one segment.
struct DepthSlice {
  Range segments;
  Range depth;

  int64_t size() const { return segments.size() * depth.size(); }
  int64_t CountPackedWords(Arithmetic arithmetic) const {
    return segments.size() * arithmetic.GetPackedWords(depth.size());
  }
};

/// A matrix of 32-bit words. Word (k, c) is data[k * row_stride + c * column_stride].
struct RhsMatrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// One depth slice of one panel.
struct PackRhsArgs {
  Arithmetic arithmetic;
  RhsMatrix source;
  DepthSlice slice;
  int64_t columns;
  const float* factors;  ///< As in PackLhsArgs.
  float* packed;         ///< The slice's header. For kInt8, that is filled in already.
  int64_t padded_width;  ///< The row stride of `packed`.
  float* scratch;
};

// The routines for GemmPacking::pack_rhs. They use this machine's kernels, not the target's.

/// Copies the words unchanged.
void CopyRhs(const PackRhsArgs& args);
/// Packs each column as kPackLhs packs a row, with the same scaling and corrections.
void TransposeRhs(const PackRhsArgs& args);
/// Copies int8 weights, offset by kFipInt8Offset for the fast inner product.
void OffsetRhs(const PackRhsArgs& args);

/// The layout of a packed RHS. Offsets and sizes are in 32-bit words.
///
/// The columns are split into panels of up to NR, and the depth into slices. A panel holds a row of
/// biases and then each slice. A slice holds a header, if the arithmetic has a ColumnScaling, and
/// then its packed words. Rows are zero-padded to whole vectors. For scaled int16, the equalization
/// factors of each slice follow the last panel.
class PackedRhsLayout {
 public:
  PackedRhsLayout(const GemmMicrokernel& microkernel, std::vector<DepthSlice> slices,
                  int64_t columns);

  const std::vector<DepthSlice>& slices() const { return slices_; }
  /// The largest slice, in source words and in packed words.
  int64_t max_depth() const { return max_depth_; }
  int64_t max_words() const { return max_words_; }

  int64_t panel_count() const { return CeilDiv(columns_, width_); }
  int64_t panel_width() const { return width_; }
  int64_t size() const { return GetFactorOffset(std::ssize(slices_)); }

  Range GetColumns(int64_t panel) const { return Range{panel, panel + 1}.Scale(width_, columns_); }
  int64_t GetPaddedWidth(int64_t panel) const {
    return (GetColumns(panel).size() + lanes_ - 1) & -lanes_;
  }
  /// A panel starts with its biases, and a slice with its header.
  int64_t GetPanelOffset(int64_t panel) const { return panel * width_ * panel_rows_; }
  int64_t GetSliceOffset(int64_t panel, int64_t slice) const {
    return GetPanelOffset(panel) + slice_rows_[slice] * GetPaddedWidth(panel);
  }

  /// Returns the equalization factors for the LHS in `slice`, or null if it needs none.
  const float* GetFactors(const float* packed, int64_t slice) const {
    if (factor_stride_ == 0) return nullptr;
    const float* factors = packed + GetFactorOffset(slice);
    return factors[0] == kNoFactors ? nullptr : factors;
  }

  /// Packs `source`, one of whose strides must be 1 for scaled int16. A null `bias` leaves that row
  /// unchanged. `scaling` is given only for kInt8. `scratch` has GetScratchSize() floats, or is
  /// null to allocate them.
  void Pack(RhsMatrix source, const float* bias, ColumnScaling scaling, float* packed,
            float* scratch = nullptr) const;
  int64_t GetScratchSize() const;

 private:
  /// Replaces the first factor of a slice that needs no equalization.
  static constexpr float kNoFactors = -1;

  int64_t GetFactorOffset(int64_t slice) const {
    return RoundUp(columns_, lanes_) * panel_rows_ + slice * factor_stride_;
  }

  const GemmPacking* packing_;
  int64_t lanes_;
  int64_t columns_;
  int64_t width_;
  std::vector<DepthSlice> slices_;
  int64_t max_depth_ = 0;
  int64_t max_words_ = 0;
  int64_t factor_stride_ = 0;
  std::vector<int64_t> slice_rows_;  ///< The row of a panel at which each slice starts.
  int64_t panel_rows_ = 1;
};

}  // namespace catamount::cpu
