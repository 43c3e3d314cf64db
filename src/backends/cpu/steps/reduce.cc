// Reduce: sums, means, maxima and minima along axes.

#include "backends/cpu/kernels/reduce_rows.h"
#include "backends/cpu/lower.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Reduces each chunk of the middle axis of a contiguous [outer, length, inner] tensor, and applies
/// `scaling` to sums. Iteration space: outer * chunks by blocks of the inner axis.
class ReduceStep final : public Step {
 public:
  ReduceStep(Reduction reduction, MeanScaling scaling, const View& in, int64_t chunk_size,
             const View& out, const Planner& planner)
      : isa_(planner.isa()),
        reduction_(reduction),
        scaling_(scaling),
        shape_(in.shape, 1),
        chunk_size_(chunk_size),
        chunk_count_(CeilDiv(shape_.length, chunk_size)),
        in_{in.buffer, in.offset, shape_.inner, shape_.inner},
        out_{out.buffer, out.offset, shape_.inner, shape_.inner} {
    for (int64_t i = 0; i < chunk_size && shape_.inner > 1; ++i) {
      taps_.push_back({i * shape_.inner, scaling.weight});
    }
    info.kernel = "reduce";
    info.rows = shape_.outer * chunk_count_;
    info.columns = CeilDiv(shape_.inner, kBlockColumns);
    info.cycles = 2 * static_cast<double>(CountElements(in.shape)) / planner.lanes();
    info.reads = {
        {in_, {.window = WindowGeometry({chunk_size, chunk_size}, shape_.length, chunk_count_)}}};
    info.writes = {out_, {}};
  }

  void Compute(Range rows, Range blocks, const Frame& frame) const override {
    const Range columns = blocks.Scale(kBlockColumns, shape_.inner);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t first = row % chunk_count_ * chunk_size_;
      const int64_t count = std::min(chunk_size_, shape_.length - first);
      const float* in =
          frame.GetPointer(in_, row / chunk_count_ * shape_.length + first, columns.begin);
      float* out = frame.GetPointer(out_, row, columns.begin);
      if (shape_.inner == 1) {
        *out = kReduceContiguous[isa_](reduction_, in, count) * scaling_.weight / scaling_.divisor;
      } else {
        kReduceRows[isa_]({.reduction = reduction_,
                           .in = in,
                           .taps = taps_.data(),
                           .tap_count = count,
                           .out = out,
                           .outputs = 1,
                           .length = columns.size(),
                           .divisor = scaling_.divisor});
      }
    }
  }

 private:
  static constexpr int64_t kBlockColumns = 64;

  Isa isa_;
  Reduction reduction_;
  MeanScaling scaling_;
  AxisSplit shape_;
  int64_t chunk_size_;
  int64_t chunk_count_;
  Matrix in_;
  Matrix out_;
  std::vector<Tap> taps_;
};

}  // namespace

void Lower(const op::Reduce& reduce, const FusionRegion& region, Planner& planner) {
  View in = planner.GetView(region.producer->input(0));
  const Axes& axes = reduce.axes;
  Reduction reduction = Reduction::kSum;
  if (reduce.kind == op::Reduce::Kind::kMax) reduction = Reduction::kMax;
  if (reduce.kind == op::Reduce::Kind::kMin) reduction = Reduction::kMin;
  if (axes.empty()) return planner.SetView(region.result(), in);
  const int64_t result_count = CountElements(GetShape(region.result()));
  const int64_t length = CountElements(in.shape) / result_count;
  int64_t inner = AxisSplit(in.shape, axes.back()).inner;
  if (axes.back() - axes.front() + 1 != std::ssize(axes)) {
    in = in.Permute(op::Transpose::MoveAxesLast(axes, in.rank()));
    inner = 1;
  }
  in = planner.MakeContiguous(in);
  in.shape = {result_count / inner, length, inner};

  // A tree of short chunks keeps long sums accurate, and lets the cores share them.
  const int64_t chunk_size = inner == 1 ? 4096 : 64;
  while (in.shape[1] > chunk_size) {
    const View partial =
        planner.AllocateTemporary({in.shape[0], CeilDiv(in.shape[1], chunk_size), inner});
    planner.Emit(
        std::make_unique<ReduceStep>(reduction, MeanScaling{}, in, chunk_size, partial, planner));
    in = partial;
  }
  const MeanScaling scaling =
      reduce.kind == op::Reduce::Kind::kMean
          ? MeanScaling::ForCount(length, planner.IsRoundingSensitive(region.result()))
          : MeanScaling{};
  planner.Emit(std::make_unique<ReduceStep>(reduction, scaling, in, in.shape[1],
                                            planner.AllocateMatrix(region.result(), 0), planner));
}

}  // namespace catamount::cpu
