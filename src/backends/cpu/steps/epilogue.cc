#include "backends/cpu/steps/epilogue.h"

namespace catamount::cpu {

Epilogue::Epilogue(const FusionRegion& region, int64_t max_block_rows, Planner& planner,
                   StepInfo& info)
    : clamp_(GetFusedClamp(region)) {
  if (region.residual_dequantize != nullptr) {
    residual_params_.emplace(*region.residual_dequantize, kNoClamp, planner);
  }
  if (region.residual_add != nullptr) {
    residual_ = planner.GetMatrix(residual_params_ ? region.residual.input(0) : region.residual);
    info.reads.emplace_back(*residual_, RowDependency{});
    info.kernel += " + add";
  }
  const Value activated = region.GetActivatedResult();
  if (region.activation != nullptr) {
    info.kernel += fmt::format(" + {}", GetLayerKind(*region.activation));
    if (const auto* unary = region.activation->As<op::Unary>()) {
      constexpr double kCyclesPerVector = 4;
      activation_ = FindActivation(unary->kind, planner.lanes());
      info.cycles += kCyclesPerVector * planner.CountVectors(activated);
    }
  }
  program_ = ElementwiseProgram(region.elementwise, activated, activated.rank() - 1, planner, info);
  writer_ = OutputWriter(region, activated.rank() - 1, planner, info, max_block_rows);

  const auto is_whole_buffer = [&](const Matrix& matrix) {
    return matrix.storage == output().storage && matrix.offset == 0 &&
           matrix.stride == matrix.columns;
  };
  if (residual_ && is_whole_buffer(*residual_) && is_whole_buffer(output())) {
    info.may_overwrite = residual_->buffer;
  }
}

EpilogueParams Epilogue::GetParams(const Frame& frame, int64_t row, int64_t column) const {
  InputMatrix addend;
  if (residual_) {
    addend = {frame.GetPointer<std::byte>(*residual_, row, column), residual_->stride,
              residual_->storage};
  }
  if (residual_params_) addend.dequantization = residual_params_->GetDequantization(frame, column);
  return {addend, activation_, clamp_, writer_.GetBlock(frame, row, column)};
}

}  // namespace catamount::cpu
