// Fusion regions without a producer.

#include "backends/cpu/lower.h"
#include "backends/cpu/steps/elementwise_program.h"
#include "backends/cpu/steps/output_writer.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Iteration space: the result's rows by blocks of its columns.
class ElementwiseStep final : public Step {
 public:
  ElementwiseStep(const FusionRegion& region, int column_axis, Planner& planner)
      : program_(region.elementwise, std::nullopt, column_axis, planner, info),
        writer_(region, column_axis, planner, info) {
    info.rows = CountElements(GetShape(region.result())) / writer_.matrix().columns;
    info.columns = CeilDiv(writer_.matrix().columns, kBlockColumns);
  }

  void Compute(Range rows, Range blocks, const Frame& frame) const override {
    const Range columns = blocks.Scale(kBlockColumns, writer_.matrix().columns);
    writer_.Write(rows, columns, frame, [&](Range block, float* out, int64_t stride) {
      program_.Run(block, columns, out, stride, frame);
    });
  }

 private:
  static constexpr int64_t kBlockColumns = 256;

  ElementwiseProgram program_;
  OutputWriter writer_;
};

}  // namespace

void LowerElementwise(const FusionRegion& region, Planner& planner) {
  const Shape shape = GetShape(region.result());
  const auto can_read_operands = [&](int axis) {
    return std::ranges::all_of(region.elementwise, [&](const Node* node) {
      return std::ranges::all_of(node->inputs(), [&](Value input) {
        return std::ranges::count(region.elementwise, &input.node()) > 0 ||
               ElementwiseProgram::CanRead(planner.GetView(input).BroadcastTo(shape), axis);
      });
    });
  };
  // Short rows waste lanes, so more axes become columns while the operands' strides allow it.
  const int last_axis = region.result().rank() - 1;
  int axis = std::max(last_axis, 0);
  while (axis > 0 && ComputeProduct(std::span(shape).subspan(axis)) < 2 * planner.lanes() &&
         can_read_operands(axis - 1)) {
    --axis;
  }
  if (axis == last_axis || region.quantize == nullptr) {
    return planner.Emit(std::make_unique<ElementwiseStep>(region, axis, planner));
  }
  // Quantization parameters are indexed by column, so with merged axes it is a separate step.
  LowerElementwise({.elementwise = region.elementwise}, planner);
  EmitConversion(*region.quantize, planner);
}

}  // namespace catamount::cpu
