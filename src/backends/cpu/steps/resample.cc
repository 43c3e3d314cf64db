// Operators that select or interpolate along one axis: Resize, Gather and Pad.

#include "backends/cpu/kernels/reduce_rows.h"
#include "backends/cpu/lower.h"
#include "base/shape.h"

namespace catamount::cpu {
namespace {

/// Computes each index of one axis as a weighted sum of input indices. Both tensors are contiguous.
/// Iteration space: the output's indices up to that axis, by one column.
class ResampleStep final : public Step {
 public:
  /// `taps` has the same number for each of the `length` outputs. Its offsets are input indices.
  ResampleStep(std::string kernel, const View& in, int axis, std::vector<Tap> taps, int64_t length,
               const View& out, const Planner& planner)
      : isa_(planner.isa()),
        shape_(in.shape, axis),
        length_(length),
        taps_(std::move(taps)),
        in_{in.buffer, in.offset, shape_.inner},
        out_{out.buffer, out.offset, shape_.inner} {
    for (Tap& tap : taps_) tap.offset *= shape_.inner;
    info.kernel = std::move(kernel);
    info.rows = shape_.outer * length;
    info.cycles = static_cast<double>(shape_.outer * std::ssize(taps_) *
                                      (2 + CeilDiv(shape_.inner, planner.lanes())));
    info.reads = {in.buffer};
    info.writes = out.buffer;
  }

  void Compute(Range rows, Range /*columns*/, const Frame& frame) const override {
    const int64_t width = std::ssize(taps_) / length_;
    rows.ForEachLine(length_, [&](int64_t block, Range outputs) {
      kReduceRows[isa_]({.reduction = Reduction::kSum,
                         .in = frame.GetPointer(in_, block * shape_.length),
                         .in_step = 0,
                         .taps = &taps_[outputs.begin * width],
                         .tap_step = width,
                         .tap_count = width,
                         .out = frame.GetPointer(out_, block * length_ + outputs.begin),
                         .out_step = shape_.inner,
                         .outputs = outputs.size(),
                         .length = shape_.inner});
    });
  }

 private:
  Isa isa_;
  AxisSplit shape_;
  int64_t length_;
  std::vector<Tap> taps_;
  Matrix in_;
  Matrix out_;
};

void EmitResample(std::string kernel, const View& in, int axis, std::vector<Tap> taps,
                  int64_t length, const View& out, Planner& planner) {
  planner.Emit(std::make_unique<ResampleStep>(std::move(kernel), planner.MakeContiguous(in), axis,
                                              std::move(taps), length, out, planner));
}

void EmitConstantPad(const op::Pad& pad, View in, View out, Planner& planner) {
  const View pad_value = planner.AddScalar(static_cast<float>(pad.value), in.rank());
  for (int axis = 0; axis < in.rank(); ++axis) {
    // Fill both ends of this axis, and continue with the interior.
    const int64_t before = pad.before[axis].number();
    const Range kept = Range{before, before + in.shape[axis]}.Intersect({0, out.shape[axis]});
    for (const Range end : {Range{0, kept.begin}, Range{kept.end, out.shape[axis]}}) {
      const View part = out.SliceAxis(axis, end.begin, end.size());
      planner.Copy(pad_value.BroadcastTo(part.shape), part);
    }
    in = in.SliceAxis(axis, kept.begin - before, kept.size());
    out = out.SliceAxis(axis, kept.begin, kept.size());
  }
  planner.Copy(in, out);
}

}  // namespace

void Lower(const op::Resize& resize, const FusionRegion& region, Planner& planner) {
  const View in = planner.GetView(region.producer->input(0));
  const op::Resize::Taps filter = resize.ComputeTaps(in.shape[resize.axis]);
  std::vector<Tap> taps(filter.sources.size());
  for (size_t i = 0; i < taps.size(); ++i) taps[i] = {filter.sources[i], filter.weights[i]};
  EmitResample("resize", in, resize.axis, std::move(taps), resize.length.number(),
               planner.AllocateMatrix(region.result(), 0), planner);
}

void Lower(const op::Gather& gather, const FusionRegion& region, Planner& planner) {
  const View in = planner.GetView(region.producer->input(0));
  const Tensor indices = LoadConstant(region.producer->input(1));
  std::vector<Tap> taps;
  for (const int64_t index : indices.values<int64_t>()) {
    taps.push_back({op::Gather::NormalizeIndex(index, in.shape[gather.axis]), 1});
  }
  EmitResample("gather", in, gather.axis, std::move(taps), indices.size(),
               planner.AllocateMatrix(region.result(), 0), planner);
}

void Lower(const op::Pad& pad, const FusionRegion& region, Planner& planner) {
  View view = planner.GetView(region.producer->input(0));
  if (pad.mode == op::Pad::Mode::kConstant) {
    return EmitConstantPad(
        pad, view, planner.AllocateMatrix(region.result(), std::max(view.rank() - 1, 0)), planner);
  }
  const Shape padded = GetShape(region.result());
  for (int axis = view.rank() - 1; axis >= 0; --axis) {
    if (pad.before[axis] == 0 && pad.after[axis] == 0) continue;
    std::vector<Tap> taps(padded[axis]);
    for (int64_t i = 0; i < padded[axis]; ++i)
      taps[i] = {pad.GetInputIndex(axis, i, view.shape[axis]), 1};
    Shape shape = view.shape;
    shape[axis] = padded[axis];
    const View next = planner.AllocateTemporary(shape);
    EmitResample("pad", view, axis, std::move(taps), padded[axis], next, planner);
    view = next;
  }
  planner.SetView(region.result(), view);
}

}  // namespace catamount::cpu
