// Data movement operators: creation, slicing, concatenation, gathering and padding.
#include <limits>

#include "formats/onnx/writer/nodes.h"

namespace catamount::onnx::writer {
namespace {

/// Counts a symbolic `index` from the end of an axis of `length` if that makes it a constant.
Dim SimplifyIndex(const Dim& index, const Dim& length) {
  const Dim from_end = index - length;
  return !index.is_number() && from_end.is_number() && from_end.number() < 0 ? from_end : index;
}

Dim ComputeSliceEnd(const op::Slice& slice, const Dim& length) {
  using Limits = std::numeric_limits<int64_t>;
  const Dim end = slice.start + slice.count * slice.step;
  if (slice.step > 0) {
    return (end - length).GetLowerBound() >= 0 ? Limits::max() : SimplifyIndex(end, length);
  }
  // A backward slice may end at -1, which ONNX would interpret as the last element.
  if (end.GetUpperBound() < 0) return -Limits::max();
  return end.GetLowerBound() >= 0 ? end : end - length;
}

}  // namespace

void Write(const op::Sizes& sizes, const Node& node, ExportContext& ctx) {
  ctx.layouts.Set(node.result(), ctx.shapes.Emit("sizes", sizes.values), {0});
}

void Write(const op::Iota& iota, const Node& node, ExportContext& ctx) {
  ctx.Emit(node, std::nullopt, "Range",
           {ctx.builder.AddScalar("start", 0, DType::kInt64),
            ctx.shapes.Reshape(ctx.shapes.Emit(iota.length), {1}, {}),
            ctx.builder.AddScalar("step", 1, DType::kInt64)});
}

void Write(const op::Broadcast& broadcast, const Node& node, ExportContext& ctx) {
  Dims dims = broadcast.dims;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] == node.input(0).dims()[axis]) dims[axis] = 1;
  }
  ctx.EmitOnInput(node, "Expand",
                  {ctx.shapes.Emit("shape", Permute(dims, ctx.layouts.Get(node.input(0))))});
}

void Write(const op::Slice& slice, const Node& node, ExportContext& ctx) {
  const Dim& length = node.input(0).dims()[slice.axis];
  TensorNames bounds = {ctx.shapes.Emit("starts", {SimplifyIndex(slice.start, length)}),
                        ctx.shapes.Emit("ends", {ComputeSliceEnd(slice, length)}),
                        ctx.builder.AddInts("axes", {ctx.MapAxis(node, slice.axis)})};
  if (slice.step != 1) bounds.push_back(ctx.builder.AddInts("steps", {slice.step}));
  ctx.EmitOnInput(node, "Slice", bounds);
}

void Write(const op::Concat& concat, const Node& node, ExportContext& ctx) {
  const Axes layout = ctx.layouts.ChooseCommon(node.inputs());
  TensorNames parts;
  for (const Value part : node.inputs()) parts.push_back(ctx.layouts.GetTensor(part, layout));
  ctx.Emit(node, layout, "Concat", parts, {{"axis", FindAxis(concat.axis, layout)}});
}

// The axes of the indices replace the gathered axis in the operand's layout.
void Write(const op::Gather& gather, const Node& node, ExportContext& ctx) {
  const int added = node.input(1).rank();
  const Axes from = ctx.layouts.Get(node.input(0));
  Axes to;
  for (const int axis : from) {
    if (axis != gather.axis) to.push_back(axis < gather.axis ? axis : axis + added - 1);
    for (int i = 0; axis == gather.axis && i < added; ++i) to.push_back(axis + i);
  }
  ctx.Emit(node, to, "Gather",
           {ctx.layouts.GetTensor(node.input(0), from), ctx.GetTensor(node.input(1), "indices")},
           {{"axis", FindAxis(gather.axis, from)}});
}

void Write(const op::GatherElements& gather, const Node& node, ExportContext& ctx) {
  ctx.EmitOnInput(node, "GatherElements",
                  {ctx.layouts.GetTensor(node.input(1), ctx.layouts.Get(node.input(0)), "indices")},
                  {{"axis", ctx.MapAxis(node, gather.axis)}});
}

void Write(const op::Scatter& scatter, const Node& node, ExportContext& ctx) {
  const bool replaces = scatter.kind == op::Scatter::Kind::kReplace;
  ctx.Emit(node, std::nullopt, "ScatterElements",
           {ctx.GetTensor(node.input(0)), ctx.GetTensor(node.input(1), "indices"),
            ctx.GetTensor(node.input(2), "updates")},
           {{"axis", int64_t{scatter.axis}},
            {"reduction", std::string(replaces ? "none" : GetName(scatter.kind))}});
}

void Write(const op::Length& /*length*/, const Node& node, ExportContext& ctx) {
  const std::string length = ctx.shapes.Reshape(ctx.GetTensor(node.input(0)), {}, {1});
  ctx.Emit(node, std::nullopt, "Expand",
           {ctx.builder.AddScalar("empty", 0, DType::kBool),
            ctx.builder.Add("Concat", {length, ctx.shapes.Emit(0)}, {{"axis", 0}})});
}

void Write(const op::Pad& pad, const Node& node, ExportContext& ctx) {
  const Axes layout = ctx.layouts.Get(node.input(0));
  Dims pads = Permute(pad.before, layout);
  for (const int axis : layout) pads.push_back(pad.after[axis]);
  TensorNames extra_inputs = {ctx.shapes.Emit("pads", pads)};
  if (pad.mode == op::Pad::Mode::kConstant && pad.value != 0) {
    extra_inputs.push_back(ctx.builder.AddScalar("value", pad.value, node.result().dtype()));
  }
  ctx.EmitOnInput(node, "Pad", extra_inputs, {{"mode", std::string(GetName(pad.mode))}});
}

void Write(const op::NonZero& /*non_zero*/, const Node& node, ExportContext& ctx) {
  ctx.Emit(node, std::nullopt, "NonZero", {ctx.GetTensor(node.input(0))});
}

}  // namespace catamount::onnx::writer
