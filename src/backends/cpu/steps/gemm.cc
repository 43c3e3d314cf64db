#include "backends/cpu/steps/gemm.h"

#include <fmt/core.h>

namespace catamount::cpu {
namespace {

std::vector<DepthSlice> SplitDepth(const GemmProblem& problem, const GemmPacking& packing) {
  constexpr int64_t kLineWords = kCacheLineBytes / 4;
  const int64_t depth = packing.GetSourceWords(problem.depth);
  int64_t max_depth = kMaxSliceDepth;
  if (packing.arithmetic.is_integer()) max_depth = problem.segments * depth;
  if (problem.is_batched) max_depth = depth;
  std::vector<DepthSlice> slices;
  Range{0, problem.segments}.ForEachChunk(
      std::max<int64_t>(max_depth / depth, 1), [&](Range segments) {
        Range{0, CeilDiv(depth, kLineWords)}.ForEachChunk(
            CeilDiv(max_depth, kLineWords),
            [&](Range lines) { slices.push_back({segments, lines.Scale(kLineWords, depth)}); });
      });
  return slices;
}

}  // namespace

Gemm::Gemm(const GemmProblem& problem, const MicrokernelSelector& microkernels)
    : problem_(problem),
      microkernel_(microkernels.Select(problem).microkernel),
      isa_(microkernel_->isa()),
      rhs_layout_(*microkernel_, SplitDepth(problem, *microkernel_->packing), problem.columns) {}

std::string Gemm::GetLayoutKey() const {
  return fmt::format("{} nr{} kr{} {}x{}/{}", microkernel_->packing->name,
                     rhs_layout_.panel_width(), microkernel_->packing->kr, problem_.segments,
                     problem_.depth, slice_count());
}

void Gemm::Reserve(int64_t block_rows, int64_t gemm_count, StepInfo& info) {
  const GemmPacking& packing = *microkernel_->packing;
  const bool is_batched = problem_.is_batched;
  pointers_stride_ = block_rows + kExtraRowPointers;
  pointers_offset_ =
      info.scratch.Allocate<const void*>((is_batched ? 1 : problem_.segments) * pointers_stride_);
  info.cycles +=
      microkernel_->estimate_cycles(*microkernel_, problem_) * static_cast<double>(gemm_count);
  const int64_t vectors =
      gemm_count * problem_.rows * CeilDiv(problem_.columns, microkernel_->lanes());
  for (const DepthSlice& slice : rhs_layout_.slices()) {
    const int64_t instructions = vectors * slice.CountPackedWords(packing.arithmetic);
    info.multiply_cycles += static_cast<double>(instructions) / microkernel_->throughput;
  }
  info.columns = gemm_count * rhs_layout_.panel_count();
  info.weight_bytes = gemm_count * rhs_layout_.size() * 4;
  const int64_t packed_count = packing.pack_lhs != nullptr ? 1 : 0;
  if (packed_count == 0 && !is_batched) return;

  // Each task that takes only some panels packs all of its rows again.
  info.preferred_columns = rhs_layout_.panel_count();
  lhs_row_stride_ = GetOddLineStride(rhs_layout_.max_depth());
  lhs_segment_stride_ = GetOddLineStride(std::max(
      is_batched ? block_rows * lhs_row_stride_ : 0,
      packed_count > 0
          ? packing.get_lhs_size(block_rows, rhs_layout_.max_words(), microkernel_->lanes())
          : 0));
  // Each segment of a batched LHS is packed into the memory of the segment before it.
  packed_lhs_offset_ = info.scratch.Allocate(packed_count * lhs_segment_stride_);
  batched_lhs_offset_ = info.scratch.Allocate(is_batched ? slice_count() * lhs_segment_stride_ : 0);
}

IndirectionBuffer Gemm::GetIndirectionBuffer(int64_t slice, const Frame& frame) const {
  const auto [segments, depth] = rhs_layout_.slices()[slice];
  if (problem_.is_batched) {
    return {GetRowPointers(frame, 0), 0, slice * lhs_segment_stride_, 1, depth.size()};
  }
  return {GetRowPointers(frame, segments.begin), pointers_stride_, depth.begin, segments.size(),
          depth.size()};
}

void Gemm::PackLhs(const float* rhs, int64_t slice, int64_t rows, const Frame& frame) const {
  const GemmPacking& packing = *microkernel_->packing;
  if (packing.pack_lhs == nullptr) return;
  const Range segments =
      problem_.is_batched ? Range{0, slice == 0 ? 1 : 0} : rhs_layout_.slices()[slice].segments;
  for (int64_t segment = segments.begin; segment < segments.end; ++segment) {
    const void** const end = GetRowPointers(frame, segment) + rows;
    std::fill_n(end, kExtraRowPointers, end[-1]);
  }
  (*packing.pack_lhs)[isa_]({.arithmetic = packing.arithmetic,
                             .in = GetIndirectionBuffer(slice, frame),
                             .factors = rhs_layout_.GetFactors(rhs, slice),
                             .rows = rows,
                             .out = GetPackedLhs(slice, frame)});
}

void Gemm::Run(GemmArgs& args, const float* rhs, int64_t panel, int64_t slice,
               const Frame& frame) const {
  const GemmPacking& packing = *microkernel_->packing;
  const float* header = rhs + rhs_layout_.GetSliceOffset(panel, slice);
  const int64_t width = rhs_layout_.GetPaddedWidth(panel);
  args.column_scaling = {header, header + width};
  args.rhs = header + packing.arithmetic.header_rows() * width;
  if (packing.pack_lhs != nullptr) {
    args.lhs.depth = rhs_layout_.slices()[slice].CountPackedWords(packing.arithmetic);
    args.packed_lhs = GetPackedLhs(slice, frame);
    args.stores_int32 = packing.arithmetic.operands == OperandType::kExactInt16;
  } else {
    args.lhs = GetIndirectionBuffer(slice, frame);
  }
  (*microkernel_->kernel)[isa_](args);
}

}  // namespace catamount::cpu
