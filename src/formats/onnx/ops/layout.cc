// Operators that change a tensor's shape or the order of its axes.
#include "formats/layers/layout.h"

#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {
namespace {

/// Resolves the 0 and -1 entries of a Reshape's data-dependent `target` at run time.
Value ResolveTarget(Builder& b, Value target, const Dims& from, bool copies_zeros) {
  using enum op::Binary::Kind;
  if (copies_zeros) {
    Dims copied = from;
    copied.resize(target.dims()[0].number(), 0);
    target = b.Select(b.Binary(kEqual, target, 0), b.Add(op::Sizes{copied}), target);
  }
  const Value product = b.Add(op::Reduce{op::Reduce::Kind::kProduct, {0}}, {target});
  const Value others = b.Binary(kMax, ScaleBy(b, product, -1), 1);
  const Value inferred = b.Binary(kDiv, MakeScalar(b, ComputeProduct(from)), others);
  return b.Select(b.Binary(kEqual, target, -1), inferred, target);
}

}  // namespace

Value Reshape(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const bool copies_zeros = !node.GetBool("allowzero");
  Dims dims = node.GetInputCounts(
      b, 1, [&](Value target) { return ResolveTarget(b, target, x.dims(), copies_zeros); });
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (copies_zeros && dims[axis] == 0) dims[axis] = x.dims()[ResolveAxis(axis, x.rank())];
  }
  return layers::Reshape(b, x, dims);
}

Value Flatten(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int64_t signed_axis = node.GetInt("axis", 1);
  const int axis = signed_axis == x.rank() ? x.rank() : ResolveAxis(signed_axis, x.rank());
  return layers::Flatten(b, x, axis);
}

Value Squeeze(NodeContext& node, Builder& b) {
  return layers::Squeeze(b, node.GetInput(0), node.GetList("axes", 1));
}

Value Unsqueeze(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Dims added = node.GetList("axes", 1);
  Dims dims = x.dims();
  for (const int axis : SortAxes(ResolveAxes(added, x.rank() + static_cast<int>(added.size())))) {
    dims.insert(dims.begin() + axis, 1);
  }
  return b.Reshape(x, dims);
}

Value Transpose(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  if (node.HasAttribute("perm"))
    return b.Transpose(x, ResolveAxes(ToDims(node.GetInts("perm")), x.rank()));
  const Axes axes = MakeAxisRange(0, x.rank());
  return b.Transpose(x, {axes.rbegin(), axes.rend()});
}

Value Expand(NodeContext& node, Builder& b) {
  Dims dims = node.GetInputCounts(b, 1);
  const Value x = b.ExpandToRank(node.GetInput(0), static_cast<int>(dims.size()));
  dims.insert(dims.begin(), x.rank() - dims.size(), 1);
  return layers::BroadcastToDims(b, x, dims);
}

Value Tile(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return layers::Tile(b, x, node.GetInputCounts(b, 1));
}

Value MoveBlocks(NodeContext& node, Builder& b, decltype(&layers::DepthToSpace) layer) {
  using enum layers::BlockOrder;
  const auto order =
      node.GetEnum<layers::BlockOrder>("mode", {{"DCR", kBlockMajor}, {"CRD", kDepthMajor}});
  return layer(b, node.GetInput(0), node.GetAttribute<int64_t>("blocksize"), order);
}

}  // namespace catamount::onnx::lower
