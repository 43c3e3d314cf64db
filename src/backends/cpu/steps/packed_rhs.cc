#include "backends/cpu/steps/packed_rhs.h"

#include <bit>

#include "backends/cpu/kernels/copy.h"
#include "backends/cpu/steps/equalization.h"

namespace catamount::cpu {
namespace {

int64_t GetHostLanes() { return GetVectorShape(GetHostIsa()).lanes; }

int64_t ChoosePanelVectors(int64_t vectors, const GemmMicrokernel& microkernel) {
  // The fast inner product is fastest on two vectors, and slowest on one.
  if (microkernel.packing->arithmetic.uses_fip && (vectors % 2 == 0 || vectors % 3 == 1)) {
    return std::min<int64_t>(vectors, 2);
  }
  // Balance the panels: five vectors run faster as three and two than as four and one.
  return CeilDiv(vectors, CeilDiv(vectors, microkernel.nr_vectors));
}

}  // namespace

void CopyRhs(const PackRhsArgs& args) {
  kCopy[GetHostIsa()]({args.source.data, args.source.row_stride, args.source.column_stride,
                       args.packed + args.arithmetic.header_rows() * args.padded_width,
                       args.padded_width, args.slice.size(), args.columns});
}

void TransposeRhs(const PackRhsArgs& args) {
  constexpr size_t kMaxColumns = 64;
  const auto& [segments, depth] = args.slice;
  const int64_t scratch_stride = GetOddLineStride(args.slice.size());
  RhsMatrix source = args.source;
  if (source.row_stride != 1) {
    kCopy[GetHostIsa()]({source.data, source.column_stride, source.row_stride, args.scratch,
                         scratch_stride, args.columns, args.slice.size()});
    source = {args.scratch, 1, scratch_stride};
  }
  std::array<const void*, kMaxColumns + kExtraRowPointers> pointers;
  FillRowPointers(pointers.data(), source.data, source.column_stride, args.columns);
  std::fill_n(&pointers[args.columns], kExtraRowPointers, source.data);
  float* batch_data = args.scratch + args.columns * scratch_stride;
  kPackLhs[GetHostIsa()]({.arithmetic = args.arithmetic,
                          .in = {pointers.data(), 0, 0, segments.size(), depth.size()},
                          .segment_step = depth.size(),
                          .factors = args.factors,
                          .rows = args.columns,
                          .out = batch_data});
  // A packed batch has the layout of a slice, except for its width.
  const int64_t rows = args.arithmetic.header_rows() + args.slice.CountPackedWords(args.arithmetic);
  const RowBatches batches(args.columns, GetHostLanes());
  for (int64_t batch = 0; batch < batches.count(); ++batch, batch_data += rows * GetHostLanes()) {
    kCopy[GetHostIsa()]({batch_data, GetHostLanes(), 1, args.packed + batches.GetBegin(batch),
                         args.padded_width, rows, batches.GetSize(batch)});
  }
}

void OffsetRhs(const PackRhsArgs& args) {
  CopyRhs(args);
  const int64_t row_bytes = 4 * args.padded_width;
  float* corrections = args.packed + args.padded_width;
  auto* step = reinterpret_cast<int8_t*>(corrections + args.padded_width);
  // Of every three words, the first two take the fast step. Its terms that do not depend on the LHS
  // are subtracted from the column's correction.
  for (int64_t word = 0; word + 3 <= args.slice.size(); word += 3, step += 3 * row_bytes) {
    for (int64_t i = 0; i < 4 * args.columns; ++i) {
      const int8_t w0 = step[i];
      const int8_t w1 = step[row_bytes + i];
      corrections[i / 4] = std::bit_cast<float>(std::bit_cast<int32_t>(corrections[i / 4]) -
                                                (w0 * w1 + kFipInt8Offset * (w0 - w1)));
      step[i] = static_cast<int8_t>(w0 - kFipInt8Offset);
      step[row_bytes + i] = static_cast<int8_t>(w1 + kFipInt8Offset);
    }
  }
}

PackedRhsLayout::PackedRhsLayout(const GemmMicrokernel& microkernel, std::vector<DepthSlice> slices,
                                 int64_t columns)
    : packing_(microkernel.packing),
      lanes_(microkernel.lanes()),
      columns_(columns),
      width_(lanes_ * ChoosePanelVectors(CeilDiv(columns, lanes_), microkernel)),
      slices_(std::move(slices)) {
  const Arithmetic arithmetic = packing_->arithmetic;
  for (const DepthSlice& slice : slices_) {
    slice_rows_.push_back(panel_rows_);
    panel_rows_ += arithmetic.header_rows() + slice.CountPackedWords(arithmetic);
    max_depth_ = std::max(max_depth_, slice.size());
    max_words_ = std::max(max_words_, slice.CountPackedWords(arithmetic));
  }
  if (arithmetic.operands == OperandType::kScaledInt16) factor_stride_ = RoundUp(max_depth_, 16);
}

int64_t PackedRhsLayout::GetScratchSize() const {
  if (packing_->pack_rhs != TransposeRhs) return 0;
  return factor_stride_ +
         std::max(columns_, width_ * GetOddLineStride(max_depth_) +
                                GetPackedLhsSize(width_, max_words_, GetHostLanes()));
}

void PackedRhsLayout::Pack(RhsMatrix source, const float* bias, ColumnScaling scaling,
                           float* packed, float* scratch) const {
  std::vector<float> own_scratch(scratch == nullptr ? GetScratchSize() : 0);
  float* const inverse_factors = scratch == nullptr ? own_scratch.data() : scratch;
  scratch = inverse_factors + factor_stride_;
  for (int64_t panel = 0; panel < panel_count(); ++panel) {
    const Range columns = GetColumns(panel);
    const int64_t width = GetPaddedWidth(panel);
    float* row = packed + GetPanelOffset(panel);
    if (columns.size() < width) std::fill_n(row, panel_rows_ * width, 0.0F);
    for (const float* values : {bias, scaling.scales, scaling.corrections}) {
      if (values != nullptr) std::copy_n(values + columns.begin, columns.size(), row);
      row += width;
    }
  }
  for (int64_t slice = 0; slice < std::ssize(slices_); ++slice) {
    const int64_t depth = slices_[slice].size();
    float* factors = packed + GetFactorOffset(slice);
    if (factor_stride_ > 0 &&
        !ComputeEqualization(source, depth, columns_, factors, inverse_factors, scratch)) {
      factors[0] = kNoFactors;
    }
    for (int64_t panel = 0; panel < panel_count(); ++panel) {
      RhsMatrix panel_source = source;
      panel_source.data += GetColumns(panel).begin * source.column_stride;
      packing_->pack_rhs({packing_->arithmetic, panel_source, slices_[slice],
                          GetColumns(panel).size(),
                          GetFactors(packed, slice) != nullptr ? inverse_factors : nullptr,
                          packed + GetSliceOffset(panel, slice), GetPaddedWidth(panel), scratch});
    }
    source.data += depth * source.row_stride;
  }
}

}  // namespace catamount::cpu
