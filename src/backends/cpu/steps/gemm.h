#pragma once

#include <string>

#include "backends/cpu/step.h"
#include "backends/cpu/steps/packed_rhs.h"

namespace catamount::cpu {

/// The cache-blocked GEMM driver that convolutions, dense layers, MatMul and Attention share.
///
/// For each block of rows, the caller fills the indirection buffer. Then, for each depth slice, it
/// calls PackLhs once and Run for any panels.
class Gemm {
 public:
  /// Selects the microkernel.
  Gemm(const GemmProblem& problem, const MicrokernelSelector& microkernels);

  /// Allocates scratch memory for blocks of up to `block_rows`, and adds the cost of `gemm_count`
  /// GEMMs to `info`.
  void Reserve(int64_t block_rows, int64_t gemm_count, StepInfo& info);

  const GemmMicrokernel& microkernel() const { return *microkernel_; }
  const PackedRhsLayout& rhs_layout() const { return rhs_layout_; }
  int64_t slice_count() const { return std::ssize(rhs_layout_.slices()); }
  /// Returns a name for the RHS layout, for the keys of packed weights.
  std::string GetLayoutKey() const;

  /// Returns one segment of the indirection buffer. A batched GEMM has only segment 0.
  const void** GetRowPointers(const Frame& frame, int64_t segment) const {
    return frame.GetScratch<const void*>(pointers_offset_) + segment * pointers_stride_;
  }

  /// For a batched GEMM: scratch memory for the LHS of every segment, and its strides in words.
  /// PackLhs overwrites it, and so must take the slices in order.
  float* GetBatchedLhs(const Frame& frame) const { return frame.GetScratch(batched_lhs_offset_); }
  int64_t lhs_row_stride() const { return lhs_row_stride_; }
  int64_t lhs_segment_stride() const { return lhs_segment_stride_; }

  /// Packs one slice of `rows` LHS rows for the packed `rhs`, if the microkernel needs that. Unless
  /// the GEMM is batched, it replaces the previous slice.
  void PackLhs(const float* rhs, int64_t slice, int64_t rows, const Frame& frame) const;

  /// Sets the operands in `args`, which already has the sizes and the epilogue, and runs it.
  void Run(GemmArgs& args, const float* rhs, int64_t panel, int64_t slice,
           const Frame& frame) const;

 private:
  IndirectionBuffer GetIndirectionBuffer(int64_t slice, const Frame& frame) const;
  float* GetPackedLhs(int64_t slice, const Frame& frame) const {
    return frame.GetScratch(packed_lhs_offset_) +
           (problem_.is_batched ? slice * lhs_segment_stride_ : 0);
  }

  GemmProblem problem_;
  const GemmMicrokernel* microkernel_;
  Isa isa_;
  PackedRhsLayout rhs_layout_;
  int64_t pointers_offset_ = 0;
  int64_t pointers_stride_ = 0;
  int64_t packed_lhs_offset_ = 0;
  int64_t batched_lhs_offset_ = 0;
  int64_t lhs_row_stride_ = 0;
  int64_t lhs_segment_stride_ = 0;
};

}  // namespace catamount::cpu
