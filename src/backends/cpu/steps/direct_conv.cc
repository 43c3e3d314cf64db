// Direct convolution: a GEMM that reads the input through an indirection buffer.

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/epilogue.h"
#include "backends/cpu/steps/filters.h"

namespace catamount::cpu {
namespace {

bool IsPointwise(const ConvShape& shape) {
  const auto is_identity = [](const WindowGeometry& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.padding == 0 && axis.in_size == axis.out_size;
  };
  return is_identity(shape.y) && is_identity(shape.x);
}

/// Whether a segment should be a whole row of taps, which is faster for few channels.
bool ShouldJoinTaps(const ConvShape& shape, const Matrix& in) {
  return shape.in_channels * in.element_size() < 128 && in.stride == shape.in_channels &&
         shape.x.dilation == 1 && shape.x.taps > 1;
}

/// With a prologue, the input has no buffer, and only the matrix's sizes are meaningful.
Matrix GetInputMatrix(const ConvShape& shape, const FusionRegion& region, Planner& planner) {
  if (!region.prologue.empty()) return {.stride = shape.in_channels, .columns = shape.in_channels};
  const Value input = region.producer->input(0);
  // Only temporary buffers have kLhsPaddingBytes after their end.
  if (shape.is_int8() && !planner.GetBuffer(planner.GetView(input).buffer).is_temporary()) {
    planner.SetView(input, planner.MakeCopy(planner.GetView(input)));
  }
  return planner.GetMatrix(input);
}

/// Iteration space: output pixels by the panels of each group.
///
/// For each block of pixels, it fills the indirection buffer with a segment per tap, and then
/// streams the weights. The output holds the partial sums between depth slices.
class DirectConvStep final : public Step {
 public:
  DirectConvStep(const ConvShape& shape, int64_t merged_groups, const FusionRegion& region,
                 Planner& planner)
      : shape_(shape),
        in_(GetInputMatrix(shape, region, planner)),
        joins_taps_(ShouldJoinTaps(shape, in_)),
        depth_(shape.in_channels * (joins_taps_ ? shape.x.taps : 1)),
        gemm_({.rows = shape.pixels(),
               .segments = joins_taps_ ? shape.y.taps : shape.taps(),
               .depth = depth_,
               .columns = shape.out_channels,
               .operands = shape.operands,
               .range = shape.range,
               .is_exact = shape.is_exact},
              planner.microkernels()),
        block_rows_(ChooseBlockRows()),
        epilogue_(region, block_rows_, planner, info),
        filters_(shape, merged_groups, depth_, gemm_, region, planner) {
    gemm_.Reserve(block_rows_, shape.groups, info);
    const int64_t edge_bytes = std::max(shape.x.taps, shape.x.stride) * in_.stride_bytes();
    edges_offset_ = info.scratch.Allocate<std::byte>(
        joins_taps_ ? shape.y.taps * edge_bytes * block_rows_ + kLhsPaddingBytes : 0);

    const std::string name =
        shape.taps() == 1 ? "gemm" : fmt::format("conv {}x{}", shape.y.taps, shape.x.taps);
    const std::string label =
        gemm_.microkernel().GetLabel() + name + std::exchange(info.kernel, "");
    if (region.prologue.empty()) {
      info.reads.emplace_back(in_, IsPointwise(shape) ? RowDependency{} : shape.dependency());
    } else {
      prologue_ = {region.prologue, std::nullopt, region.result().rank() - 1, planner, info};
      prologue_offset_ = info.scratch.Allocate(block_rows_ * in_.stride);
      info.kernel += " + ";
    }
    info.kernel += label;
    info.multiply_adds = shape.multiply_adds() / merged_groups;
    info.rows = shape.pixels();
    // Each task that takes only some rows still reads all the weights.
    info.min_rows = StreamsWeights() ? 48 : 24;
    info.preferred_rows = StreamsWeights() ? CeilDiv(block_rows_ * 3, 4) : 1;
  }

  void Compute(Range rows, Range columns, const Frame& frame) const override {
    columns.ForEachLine(gemm_.rhs_layout().panel_count(), [&](int64_t group, Range panels) {
      rows.ForEachChunk(block_rows_, [&](Range block) {
        prologue_.empty() ? FillIndirectionBuffer(block, group, frame) : RunPrologue(block, frame);
        MultiplyBlock(block, group, panels, block.end == rows.end, frame);
      });
    });
  }

 private:
  /// Whether the weights exceed the cache, and so are read from memory again for each block.
  bool StreamsWeights() const { return 4 * gemm_.rhs_layout().size() > GetCacheBytes() / 2; }

  int64_t ChooseBlockRows() const {
    // Larger blocks amortize the streaming of weights, and the short calls of a shallow GEMM.
    const bool is_shallow = shape_.taps() * shape_.in_channels * in_.element_size() <= 1024;
    const int64_t rows =
        std::min<int64_t>(shape_.pixels(), StreamsWeights() || is_shallow ? 200 : 96);
    if (!shape_.is_int8() || gemm_.microkernel().packing->pack_lhs == nullptr) return rows;
    // An int8 LHS is packed as one slice at any depth, and that slice should stay in the cache.
    const int64_t row_bytes = shape_.taps() * RoundUp(depth_, 4);
    return std::min(rows, std::max<int64_t>(GetCacheBytes() / 2 / row_bytes, 56));
  }

  void RunPrologue(Range block, const Frame& frame) const {
    float* lhs = frame.GetScratch(prologue_offset_);
    prologue_.Run(block, {0, in_.columns}, lhs, in_.stride, frame);
    FillRowPointers(gemm_.GetRowPointers(frame, 0), lhs, in_.stride, block.size());
  }

  void FillIndirectionBuffer(Range block, int64_t group, const Frame& frame) const {
    const WindowGeometry& x = shape_.x;
    const WindowGeometry& y = shape_.y;
    const int64_t pixel_bytes = in_.stride_bytes();
    const std::byte* padding = filters_.GetPadding(frame, group);
    auto* edge = frame.GetScratch<std::byte>(edges_offset_);
    for (int64_t tap_x = 0; tap_x < (joins_taps_ ? 1 : x.taps); ++tap_x) {
      const Range unpadded = joins_taps_ ? x.GetInterior() : x.GetValidOutputs(tap_x);
      block.ForEachLine(x.out_size, [&](int64_t line, Range outputs) {
        for (int64_t tap_y = 0; tap_y < y.taps; ++tap_y) {
          const int64_t segment = joins_taps_ ? tap_y : tap_y * x.taps + tap_x;
          const void** pointers = gemm_.GetRowPointers(frame, segment) +
                                  (line * x.out_size + outputs.begin - block.begin);
          const int64_t in_y = y.GetInputIndex(line % y.out_size, tap_y);
          if (in_y < 0 || in_y >= y.in_size) {
            std::fill_n(pointers, outputs.size(), padding);
            continue;
          }
          const std::byte* row = frame.GetPointer<std::byte>(
              in_, (line / y.out_size * y.in_size + in_y) * x.in_size, group * shape_.in_channels);
          const Range inside = unpadded.Intersect(outputs);
          FillRowPointers(pointers + (inside.begin - outputs.begin),
                          row + x.GetInputIndex(inside.begin, tap_x) * pixel_bytes,
                          x.stride * pixel_bytes, inside.size());
          for (const Range outside :
               {Range{outputs.begin, inside.begin}, {inside.end, outputs.end}}) {
            const void** const first = pointers + (outside.begin - outputs.begin);
            if (joins_taps_ && outside.size() > 0) {
              FillRowPointers(first, edge, x.stride * pixel_bytes, outside.size());
              edge = CopyEdge(row, outside, padding, edge);
            } else {
              std::fill_n(first, outside.size(), padding);
            }
          }
        }
      });
    }
  }

  /// Copies the pixels of `row` that `outputs` read, with their padding, to `edge`. Returns the end
  /// of the copy.
  std::byte* CopyEdge(const std::byte* row, Range outputs, const std::byte* padding,
                      std::byte* edge) const {
    const WindowGeometry& x = shape_.x;
    const int64_t pixel_bytes = in_.stride_bytes();
    const Range inputs{x.GetInputIndex(outputs.begin), x.GetInputIndex(outputs.end - 1, x.taps)};
    const Range inside = Range{0, x.in_size}.Intersect(inputs);
    const auto append_padding = [&](int64_t pixels) {
      for (; pixels > 0; pixels -= x.taps) {
        edge = std::copy_n(padding, std::min(pixels, x.taps) * pixel_bytes, edge);
      }
    };
    append_padding(inside.begin - inputs.begin);
    edge = std::copy_n(row + inside.begin * pixel_bytes, inside.size() * pixel_bytes, edge);
    append_padding(inputs.end - inside.end);
    return edge;
  }

  void MultiplyBlock(Range block, int64_t group, Range panels, bool is_last_block,
                     const Frame& frame) const {
    const PackedRhsLayout& layout = gemm_.rhs_layout();
    const float* rhs = filters_.GetRhs(frame, group);
    // The last block prefetches what follows: the next task's weights, or the next layer's.
    const int64_t next_block_offset =
        std::min(layout.GetPanelOffset(is_last_block ? panels.end : panels.begin), layout.size());
    for (int64_t slice = 0; slice < gemm_.slice_count(); ++slice) {
      const bool is_last_slice = slice + 1 == gemm_.slice_count();
      gemm_.PackLhs(rhs, slice, block.size(), frame);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        const int64_t channel = group * shape_.out_channels + layout.GetColumns(panel).begin;
        GemmArgs args{.rows = block.size(),
                      .columns = layout.GetColumns(panel).size(),
                      .bias = slice == 0 ? rhs + layout.GetPanelOffset(panel) : nullptr,
                      .epilogue = epilogue_.GetParams(frame, block.begin, channel),
                      .next_rhs = rhs + next_block_offset};
        if (slice > 0) args.epilogue.AccumulateIntoOutput();
        if (!is_last_slice) args.epilogue.SkipActivation();
        if (panel + 1 < panels.end) {
          args.next_rhs = rhs + layout.GetSliceOffset(panel + 1, slice);
        } else if (!is_last_slice) {
          args.next_rhs = rhs + layout.GetSliceOffset(panels.begin, slice + 1);
        }
        gemm_.Run(args, rhs, panel, slice, frame);
        if (is_last_slice) epilogue_.Finish(block, {channel, channel + args.columns}, frame);
      }
    }
  }

  ConvShape shape_;
  Matrix in_;
  bool joins_taps_;
  int64_t depth_;  ///< The elements in a segment.
  Gemm gemm_;
  int64_t block_rows_;
  Epilogue epilogue_;
  PackedFilters filters_;
  ElementwiseProgram prologue_;
  int64_t prologue_offset_ = 0;
  int64_t edges_offset_ = 0;
};

}  // namespace

std::unique_ptr<Step> MakeDirectConv(ConvShape shape, const FusionRegion& region,
                                     Planner& planner) {
  if (IsPointwise(shape)) {
    // One long line of pixels fills the indirection buffer fastest.
    shape.x.in_size = shape.x.out_size = shape.pixels();
    shape.y.in_size = shape.y.out_size = shape.batch = 1;
  }
  // Groups with few outputs are merged, with block-diagonal weights, until they fill a vector.
  int64_t merged_groups = std::max<int64_t>(planner.lanes() / shape.out_channels, 1);
  while (shape.groups % merged_groups != 0) --merged_groups;
  // Merged groups would share one int16 scale, although their magnitudes are unrelated.
  if (merged_groups > 1 && !shape.is_int8()) shape.operands = OperandType::kFloat32;
  shape.groups /= merged_groups;
  shape.in_channels *= merged_groups;
  shape.out_channels *= merged_groups;
  return std::make_unique<DirectConvStep>(shape, merged_groups, region, planner);
}

}  // namespace catamount::cpu
