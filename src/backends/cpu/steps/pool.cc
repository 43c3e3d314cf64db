// Max and mean pooling.

#include "backends/cpu/kernels/reduce_rows.h"
#include "backends/cpu/lower.h"

namespace catamount::cpu {
namespace {

/// Iteration space: lines of output pixels by one column.
class PoolStep final : public Step {
 public:
  PoolStep(const op::Pool& pool, const Shape& in, const Shape& out, const FusionRegion& region,
           Planner& planner)
      : isa_(planner.isa()),
        pool_(pool),
        divides_(planner.IsRoundingSensitive(region.result())),
        y_(pool.window[0], in[1], out[1]),
        x_(pool.window[1], in[2], out[2]),
        in_(planner.GetMatrix(region.producer->input(0))),
        out_(planner.AllocateMatrix(region.result(), 3).AsMatrix(3)) {
    const int64_t taps = std::min(y_.taps, y_.in_size) * std::min(x_.taps, x_.in_size);
    const int64_t vectors = CeilDiv(in_.columns * in_.element_size() / 4, planner.lanes());
    taps_offset_ = info.scratch.Allocate<Tap>(taps);
    info.kernel = fmt::format("{} pool {}x{}", GetName(pool.kind), y_.taps, x_.taps);
    info.rows = in[0] * y_.out_size;
    info.cycles = static_cast<double>(info.rows * x_.out_size * taps * vectors);
    info.reads = {{in_, {x_.out_size, x_.in_size, y_}}};
    info.writes = {out_, {.target_width = x_.out_size}};
  }

  void Compute(Range lines, Range /*columns*/, const Frame& frame) const override {
    const Range interior = x_.GetInterior();
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      for (int64_t x = 0; x < x_.out_size;) {
        // All interior pixels use the same taps.
        const int64_t end = x == interior.begin ? std::max(interior.end, x + 1) : x + 1;
        ComputePixels(line, {x, end}, frame);
        x = end;
      }
    }
  }

 private:
  void ComputePixels(int64_t line, Range outputs, const Frame& frame) const {
    const int64_t y = line % y_.out_size;
    const bool is_max = pool_.kind == op::Pool::Kind::kMax;
    const int64_t mean_count =
        is_max ? 1
               : pool_.CountTaps(0, y, y_.in_size) * pool_.CountTaps(1, outputs.begin, x_.in_size);
    // The mean of no taps is 0.
    const auto [weight, divisor] =
        MeanScaling::ForCount(std::max<int64_t>(mean_count, 1), divides_);
    const Range taps_y = y_.GetValidTaps(y);
    const Range taps_x = x_.GetValidTaps(outputs.begin);
    Tap* taps = frame.GetScratch<Tap>(taps_offset_);
    int64_t tap_count = 0;
    for (int64_t tap_y = taps_y.begin; tap_y < taps_y.end; ++tap_y) {
      const int64_t row = y_.GetInputIndex(y, tap_y) * x_.in_size;
      for (int64_t tap_x = taps_x.begin; tap_x < taps_x.end; ++tap_x) {
        taps[tap_count++] = {(row + x_.GetInputIndex(outputs.begin, tap_x)) * in_.stride, weight};
      }
    }
    (in_.storage == StorageType::kUint8 ? kReduceRowsUint8 : kReduceRows)[isa_](
        {.reduction = is_max ? Reduction::kMax : Reduction::kSum,
         .in = frame.GetPointer<std::byte>(in_, line / y_.out_size * y_.in_size * x_.in_size),
         .in_step = x_.stride * in_.stride,
         .taps = taps,
         .tap_step = 0,
         .tap_count = tap_count,
         .out = frame.GetPointer<std::byte>(out_, line * x_.out_size + outputs.begin),
         .out_step = out_.stride,
         .outputs = outputs.size(),
         .length = in_.columns,
         .divisor = divisor});
  }

  Isa isa_;
  op::Pool pool_;
  bool divides_;
  WindowGeometry y_;
  WindowGeometry x_;
  Matrix in_;
  Matrix out_;
  int64_t taps_offset_ = 0;
};

}  // namespace

void Lower(const op::Pool& pool, const FusionRegion& region, Planner& planner) {
  planner.Emit(std::make_unique<PoolStep>(pool, GetShape(region.producer->input(0)),
                                          GetShape(region.result()), region, planner));
}

}  // namespace catamount::cpu
