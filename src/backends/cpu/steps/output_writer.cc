#include "backends/cpu/steps/output_writer.h"

namespace catamount::cpu {

OutputWriter::OutputWriter(const FusionRegion& region, int column_axis, Planner& planner,
                           StepInfo& info, std::optional<int64_t> max_block_rows)
    : isa_(planner.isa()),
      out_(planner.AllocateMatrix(region.result(), column_axis).AsMatrix(column_axis)) {
  info.writes = {out_, {}};
  if (out_.storage == StorageType::kFloat32) return;
  if (region.quantize != nullptr) params_.emplace(*region.quantize, GetFusedClamp(region), planner);
  info.kernel += params_ ? " + quantize" : fmt::format(" to {}", GetName(out_.storage));
  // The kernels of convolutions and dense layers quantize in registers.
  if (params_ && GetLayerPrecision(region.first())) return;
  info.cycles += 2 * planner.CountVectors(region.result());
  max_block_rows_ = max_block_rows.value_or(CeilDiv(kBlockFloats, out_.columns));
  staging_offset_ = info.scratch.Allocate(max_block_rows_ * out_.columns);
}

}  // namespace catamount::cpu
