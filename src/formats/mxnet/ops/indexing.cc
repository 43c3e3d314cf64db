// Slicing, concatenation, gathering and padding.
#include "formats/layers/indexing.h"

#include <algorithm>

#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Casts `indices` to int64, and clamps them to [0, length).
Value ClipIndices(NodeContext& node, Builder& b, Value indices, const Dim& length) {
  using enum op::Binary::Kind;
  node.GetEnum<bool>("mode", {{"clip", true}});
  const Value last_index = b.Reshape(b.Add(op::Sizes{{length - 1}}), {});
  return b.Binary(kMin, b.Binary(kMax, b.Cast(indices, DType::kInt64), 0), last_index);
}

}  // namespace

Value Concat(NodeContext& node, Builder& b) {
  return layers::Concat(
      b, node.GetInputs(),
      node.HasAttribute("axis") ? node.GetAttribute<int64_t>("axis") : node.GetInt("dim", 1));
}

Value Stack(NodeContext& node, Builder& b) {
  return layers::Stack(b, node.GetInputs(), node.GetInt("axis", 0));
}

Value SliceChannel(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", 1), x.rank());
  const auto count = node.GetAttribute<int64_t>("num_outputs");
  Check(count >= 1 && count <= kMaxOutputCount, "num_outputs must be from 1 to {}, but is {}",
        kMaxOutputCount, count);
  std::vector<Value> parts =
      layers::Split(b, x, axis, Dims(count, FloorDiv(x.dims()[axis], count)));
  if (node.GetBool("squeeze_axis")) {
    for (Value& part : parts) part = b.ExpandToRank(DropAxes(b, part, {axis}), 1);
  }
  return node.SetOutputs(parts);
}

Value Slice(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const auto begins = node.GetOptionalInts("begin");
  const auto ends = node.GetOptionalInts("end");
  auto steps = node.GetOptionalInts("step");
  Check(begins.size() == ends.size() && std::ssize(begins) <= x.rank(),
        "begin has {} elements and end has {}, for an input of rank {}", begins.size(), ends.size(),
        x.rank());
  steps.resize(begins.size());
  for (int axis = 0; axis < std::ssize(begins); ++axis) {
    const int64_t step = steps[axis].value_or(1);
    const int64_t open_end = step > 0 ? layers::kMaxSliceBound : -layers::kMaxSliceBound;
    x = layers::Slice(b, x, axis, begins[axis].value_or(-open_end), ends[axis].value_or(open_end),
                      step);
  }
  return x;
}

Value SliceAxis(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetAttribute<int64_t>("axis"), x.rank());
  return layers::Slice(b, x, axis, node.GetAttribute<int64_t>("begin"),
                       node.GetInt("end", layers::kMaxSliceBound));
}

Value SliceLike(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Value like = node.GetInput(1);
  const Axes axes = ResolveAxes(ToDims(node.GetInts("axes")), x.rank());
  for (const int axis : axes.empty() ? MakeAxisRange(0, x.rank()) : axes) {
    CheckAxis(axis, like.type());
    x = b.Slice(x, axis, 0, like.dims()[axis]);
  }
  return x;
}

Value Crop(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Value like = node.GetInputs().back();
  CheckRank(x.type(), 4);
  CheckRank(like.type(), 4);
  const Shape offsets = node.GetInts("offset", {0, 0});
  const Shape sizes = node.GetInts("h_w", {0, 0});
  Check(offsets.size() == 2 && sizes.size() == 2, "offset and h_w must have 2 elements");
  for (const int axis : {2, 3}) {
    const Dim length = node.input_count() > 1 ? like.dims()[axis] : sizes[axis - 2];
    const Dim centered_offset = FloorDiv(x.dims()[axis] - length, 2);
    x = b.Slice(x, axis, node.GetBool("center_crop") ? centered_offset : offsets[axis - 2], length);
  }
  return x;
}

Value Reverse(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  for (const int axis : ResolveAxes(ToDims(node.GetInts("axis")), x.rank())) {
    x = ReverseAxis(b, x, axis);
  }
  return x;
}

Value Pad(NodeContext& node, Builder& b) {
  using enum op::Pad::Mode;
  const Value x = node.GetInput(0);
  const Shape widths = node.GetInts("pad_width");
  Check(std::ssize(widths) == 2L * x.rank(), "pad_width must have {} elements, but has {}",
        2 * x.rank(), widths.size());
  op::Pad pad{.mode = node.GetEnum<op::Pad::Mode>(
                  "mode", {{"constant", kConstant}, {"edge", kEdge}, {"reflect", kReflect}}),
              .value = node.GetDouble("constant_value", 0)};
  for (size_t i = 0; i < widths.size(); ++i) {
    (i % 2 == 0 ? pad.before : pad.after).emplace_back(widths[i]);
  }
  return b.Add(pad, {x});
}

Value Take(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", 0), x.rank());
  const Value indices = ClipIndices(node, b, node.GetInput(1), x.dims()[axis]);
  return layers::Gather(b, node.constant_folder(), x, indices, axis);
}

Value Embedding(NodeContext& node, Builder& b) {
  // The weights imply these.
  node.IgnoreAttributes({"input_dim", "output_dim", "dtype", "sparse_grad"});
  node.SetInputs({node.GetInput(1), node.GetInput(0)});
  return Take(node, b);
}

Value Pick(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", -1), x.rank());
  Dims dims = x.dims();
  dims[axis] = 1;
  const Value indices = ClipIndices(node, b, b.Reshape(node.GetInput(1), dims), x.dims()[axis]);
  const Value y = b.Add(op::GatherElements{axis}, {x, indices});
  return node.GetBool("keepdims") ? y : b.ExpandToRank(DropAxes(b, y, {axis}), 1);
}

}  // namespace catamount::mxnet::lower
