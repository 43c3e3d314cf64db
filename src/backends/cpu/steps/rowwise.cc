// Operators that process a whole row at a time: Softmax, Normalize and Lrn.

#include "backends/cpu/kernels/rowwise.h"

#include <functional>

#include "backends/cpu/lower.h"
#include "backends/cpu/steps/elementwise_program.h"
#include "backends/cpu/steps/output_writer.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

using RowFunction = std::function<void(const RowwiseArgs&, float* scratch)>;

/// Applies `function` to each row, where a row consists of the elements along `axes`.
class RowwiseStep final : public Step {
 public:
  RowwiseStep(const Axes& axes, RowFunction function, int64_t scratch_floats,
              const FusionRegion& region, Planner& planner)
      : function_(std::move(function)), scratch_offset_(info.scratch.Allocate(scratch_floats)) {
    const int rank = region.result().rank();
    const int column_axis = rank - static_cast<int>(axes.size());
    const auto axes_last = op::Transpose::MoveAxesLast(axes, rank);
    View in = planner.GetView(region.producer->input(0)).Permute(axes_last);
    if (!in.IsMatrix(column_axis)) in = planner.MakeCopy(in);
    in_ = in.AsMatrix(column_axis);

    info.kernel = GetName(region.producer->op());
    if (axes == Axes{rank - 1}) {
      program_ = {region.elementwise, region.producer->result(), column_axis, planner, info};
      writer_ = {region, column_axis, planner, info};
    } else {
      const View out = planner.AllocateTemporary(in.shape);
      planner.SetView(region.result(), out.Permute(axes_last.GetInverse()));
      writer_ = {out.AsMatrix(column_axis), info};
    }
    info.rows = CountElements(in.shape) / in_.columns;
    info.cycles +=
        static_cast<double>(info.rows * (60 + 8 * CeilDiv(in_.columns, planner.lanes())));
    info.reads.emplace_back(in_, RowDependency{});
  }

  void Compute(Range rows, Range /*columns*/, const Frame& frame) const override {
    const Range columns{0, in_.columns};
    rows.ForEachChunk(CeilDiv(OutputWriter::kBlockFloats, in_.columns), [&](Range chunk) {
      writer_.Write(chunk, columns, frame, [&](Range block, float* out, int64_t stride) {
        const float* in = frame.GetPointer(in_, block.begin);
        function_({in, in_.stride, out, stride, block.size(), in_.columns},
                  frame.GetScratch(scratch_offset_));
        if (!program_.empty()) program_.Run(block, columns, out, stride, frame);
      });
    });
  }

 private:
  RowFunction function_;
  int64_t scratch_offset_;
  Matrix in_;
  ElementwiseProgram program_;
  OutputWriter writer_;
};

}  // namespace

void Lower(const op::Softmax& softmax, const FusionRegion& region, Planner& planner) {
  const auto function = [softmax, isa = planner.isa()](const RowwiseArgs& args, float*) {
    kSoftmax[isa](args, 1, softmax.log);
  };
  planner.Emit(std::make_unique<RowwiseStep>(Axes{softmax.axis}, function, 0, region, planner));
}

void Lower(const op::Normalize& normalize, const FusionRegion& region, Planner& planner) {
  const auto function = [normalize, isa = planner.isa()](const RowwiseArgs& args, float*) {
    kNormalize[isa](args, normalize.epsilon);
  };
  planner.Emit(std::make_unique<RowwiseStep>(normalize.axes, function, 0, region, planner));
}

void Lower(const op::Lrn& lrn, const FusionRegion& region, Planner& planner) {
  const auto function = [lrn, isa = planner.isa()](const RowwiseArgs& args, float* scratch) {
    kLrn[isa](args, lrn, scratch);
  };
  const Shape shape = GetShape(region.result());
  planner.Emit(std::make_unique<RowwiseStep>(Axes{region.result().rank() - 1}, function,
                                             shape.back() + lrn.size, region, planner));
}

}  // namespace catamount::cpu
