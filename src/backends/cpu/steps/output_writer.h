#pragma once

#include <limits>
#include <optional>

#include "backends/cpu/kernels/epilogue_params.h"
#include "backends/cpu/steps/quantize.h"

namespace catamount::cpu {

/// Stores a region's result in its storage type, applying the region's Quantize. For a type that
/// the kernel cannot store, each block is staged as f32 in scratch memory and converted from there.
class OutputWriter {
 public:
  /// The floats in a block that stays in the L1 cache.
  static constexpr int64_t kBlockFloats = 6144;

  OutputWriter() = default;
  /// Allocates the result, whose columns are the axes from `column_axis` on. A block has up to
  /// `max_block_rows` rows; by default, about kBlockFloats.
  OutputWriter(const FusionRegion& region, int column_axis, Planner& planner, StepInfo& info,
               std::optional<int64_t> max_block_rows = std::nullopt);
  /// Writes to an f32 matrix that is already allocated.
  OutputWriter(const Matrix& out, StepInfo& info) : out_(out) { info.writes = {out, {}}; }

  const Matrix& matrix() const { return out_; }

  /// Returns where the kernel stores the block that starts at `row` and `column`.
  OutputMatrix GetBlock(const Frame& frame, int64_t row, int64_t column) const {
    if (!staging_offset_) return GetDestination(frame, row, column);
    return {frame.GetScratch(*staging_offset_) + column, out_.columns};
  }

  /// Converts a staged block. Must be called before the next block is stored.
  void Commit(Range rows, Range columns, const Frame& frame) const {
    if (!staging_offset_) return;
    const OutputMatrix out = GetDestination(frame, rows.begin, columns.begin);
    kStoreFloats[isa_]({GetBlock(frame, rows.begin, columns.begin).data, out_.columns, out.data,
                        out.stride, rows.size(), columns.size()},
                       out.storage, out.quantization);
  }

  /// Fills a rectangle block by block, for a `compute(rows, float* out, stride)` that stores f32.
  template <class Compute>
  void Write(Range rows, Range columns, const Frame& frame, const Compute& compute) const {
    rows.ForEachChunk(max_block_rows_, [&](Range block) {
      const OutputMatrix out = GetBlock(frame, block.begin, columns.begin);
      compute(block, static_cast<float*>(out.data), out.stride);
      Commit(block, columns, frame);
    });
  }

 private:
  OutputMatrix GetDestination(const Frame& frame, int64_t row, int64_t column) const {
    return {frame.GetPointer<std::byte>(out_, row, column), out_.stride, out_.storage,
            params_ ? params_->GetQuantization(frame, column) : Quantization{}};
  }

  Isa isa_ = Isa::kPortable;
  Matrix out_;
  std::optional<QuantizationParams> params_;
  int64_t max_block_rows_ = std::numeric_limits<int64_t>::max();
  std::optional<int64_t> staging_offset_;
};

/// Returns the Clamp that is the region's activation, or else kNoClamp.
inline op::Clamp GetFusedClamp(const FusionRegion& region) {
  const auto* clamp = region.activation != nullptr ? region.activation->As<op::Clamp>() : nullptr;
  return clamp != nullptr ? *clamp : kNoClamp;
}

}  // namespace catamount::cpu
