// Slicing, concatenation, gathering and padding.
#include "formats/layers/indexing.h"

#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {
namespace {

/// Reads the `count` axes from the attribute or input. They default to 0, 1, ..., count - 1.
Axes ReadAxes(NodeContext& node, size_t input, size_t count, int rank) {
  Dims axes = node.GetList("axes", input);
  if (axes.empty()) {
    for (size_t axis = 0; axis < count; ++axis) axes.emplace_back(axis);
  }
  Check(axes.size() == count, "expected {} axes, but got {}", count, axes.size());
  return ResolveAxes(axes, rank);
}

/// Like NodeContext::GetList, but the input may depend on the data.
Dims ReadOffsets(NodeContext& node, Builder& b, std::string_view name, size_t input) {
  return node.HasInput(input) ? node.GetInputOffsets(b, input) : ToDims(node.GetInts(name));
}

}  // namespace

Value Slice(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Dims starts = ReadOffsets(node, b, "starts", 1);
  const Dims ends = ReadOffsets(node, b, "ends", 2);
  const Axes axes = ReadAxes(node, 3, starts.size(), x.rank());
  const Shape steps = node.HasInput(4) ? ToShape(node.GetInputDims(4)) : Shape(starts.size(), 1);
  Check(ends.size() == starts.size() && steps.size() == starts.size(),
        "there are {} starts, {} ends and {} steps", starts.size(), ends.size(), steps.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    x = layers::Slice(b, x, axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Value Split(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", 0), x.rank());
  const Dim& length = x.dims()[axis];
  const auto count = static_cast<int64_t>(node.output_count());
  Dims sizes = node.HasInput(1) ? node.GetInputCounts(b, 1) : ToDims(node.GetInts("split"));
  if (sizes.empty()) {
    const Dim size = CeilDiv(length, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(Max(Min(size, length - size * i), 0));
  }
  Check(std::ssize(sizes) == count && node.GetInt("num_outputs", count) == count,
        "split or num_outputs does not match the {} outputs", count);
  return node.SetOutputs(layers::Split(b, x, axis, sizes));
}

Value Concat(NodeContext& node, Builder& b) {
  return layers::Concat(b, node.GetInputs(), node.GetAttribute<int64_t>("axis"));
}

Value Gather(NodeContext& node, Builder& b) {
  return layers::Gather(b, node.constant_folder(), node.GetInput(0), node.GetInput(1),
                        node.GetInt("axis", 0));
}

Value Pad(NodeContext& node, Builder& b) {
  using enum op::Pad::Mode;
  Value x = node.GetInput(0);
  const Dims pads = ReadOffsets(node, b, "pads", 1);
  const Axes axes = ReadAxes(node, 3, node.HasInput(3) ? pads.size() / 2 : x.rank(), x.rank());
  Check(pads.size() == 2 * axes.size(), "expected {} pads, but got {}", 2 * axes.size(),
        pads.size());
  const Dims zeros(x.rank(), 0);
  op::Pad pad{zeros, zeros};
  pad.mode = node.GetEnum<op::Pad::Mode>(
      "mode", {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}, {"wrap", kWrap}});
  pad.value = node.HasInput(2) ? node.GetInputNumber(2) : node.GetFloat("value", 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    Dim& before = pad.before[axes[i]] = pads[i];
    Dim& after = pad.after[axes[i]] = pads[i + axes.size()];
    if (pad.mode == kConstant) continue;
    // Negative padding crops first, so cropped elements are not repeated at the other end.
    x = b.Slice(x, axes[i], Max(-before, 0), x.dims()[axes[i]] + Min(before, 0) + Min(after, 0));
    before = Max(before, 0);
    after = Max(after, 0);
  }
  return pad.before == zeros && pad.after == zeros ? x : b.Add(pad, {x});
}

Value CenterCropPad(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Dims lengths = node.GetInputCounts(b, 1);
  const Axes axes = ReadAxes(node, 2, lengths.size(), x.rank());
  op::Pad pad{Dims(x.rank(), 0), Dims(x.rank(), 0)};
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim growth = lengths[i] - x.dims()[axes[i]];
    pad.before[axes[i]] = FloorDiv(Max(growth, 0), 2) - FloorDiv(Max(-growth, 0), 2);
    pad.after[axes[i]] = growth - pad.before[axes[i]];
  }
  return b.Add(pad, {x});
}

Value ReverseSequence(NodeContext& node, Builder& b) {
  using enum op::Binary::Kind;
  const Value x = node.GetInput(0);
  const int time = ResolveAxis(node.GetInt("time_axis", 0), x.rank());
  const int batch = ResolveAxis(node.GetInt("batch_axis", 1), x.rank());
  Check(time != batch, "time_axis and batch_axis are both {}", time);
  Dims dims(x.rank(), 1);
  dims[batch] = x.dims()[batch];
  const Value step = IotaAlong(b, x.dims()[time], time, x.rank());
  const Value mirrored = b.Binary(kSub, b.Binary(kSub, b.Reshape(node.GetInput(1), dims), 1), step);
  return b.Add(op::GatherElements{time},
               {x, b.Select(b.Binary(kLess, mirrored, 0), step, mirrored)});
}

}  // namespace catamount::onnx::lower
