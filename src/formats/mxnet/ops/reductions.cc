// Reductions, sorting and matrix multiplication.
#include <algorithm>

#include "formats/elementwise_lowerings.h"
#include "formats/layers/arithmetic.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Removes the reduced `axes` unless keepdims is set. MXNet has no tensors of rank 0.
Value DropReducedAxes(NodeContext& node, Builder& b, Value y, const Axes& axes) {
  return node.GetBool("keepdims") ? y : b.ExpandToRank(DropAxes(b, y, axes), 1);
}

Value BuildReduce(NodeContext& node, Builder& b, op::Reduce::Kind kind, Value x) {
  const Axes listed_axes = ResolveAxes(ToDims(node.GetInts("axis")), x.rank());
  const bool exclude = node.GetBool("exclude");
  Axes axes = MakeAxisRange(0, x.rank());
  if (!listed_axes.empty()) {
    std::erase_if(axes,
                  [&](int axis) { return (std::ranges::count(listed_axes, axis) > 0) == exclude; });
  }
  return DropReducedAxes(node, b, axes.empty() ? x : b.Add(op::Reduce{kind, axes}, {x}), axes);
}

/// Returns a TopK node for the first `count` elements in sorted order, or for all if `count` is 0.
const Node& BuildTopK(NodeContext& node, Builder& b, int64_t count, bool ascending_by_default) {
  // Here, axis=None does not select the default axis, but flattens the input.
  const bool flattens = node.layer().attributes.contains("axis") && !node.HasAttribute("axis");
  const Value x = flattens ? layers::Reshape(b, node.GetInput(0), {-1}) : node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", -1), x.rank());
  const bool largest = !node.GetBool("is_ascend", ascending_by_default);
  return b.AddNode(op::TopK{axis, count > 0 ? count : x.dims()[axis], largest}, {x});
}

Value GetMatMulOperand(NodeContext& node, Builder& b, size_t i,
                       std::string_view transpose_attribute) {
  return node.GetBool(transpose_attribute) ? TransposeMatrix(b, node.GetInput(i))
                                           : node.GetInput(i);
}

}  // namespace

Value Reduce(NodeContext& node, Builder& b, op::Reduce::Kind kind) {
  return BuildReduce(node, b, kind, node.GetInput(0));
}

Value Norm(NodeContext& node, Builder& b) {
  const int64_t order = node.GetInt("ord", 2);
  Check(order == 1 || order == 2, "ord must be 1 or 2, but is {}", order);
  const Value terms = order == 1 ? layers::Abs(b, node.GetInput(0)) : LowerSquare(node, b);
  const Value sum = BuildReduce(node, b, op::Reduce::Kind::kSum, terms);
  return order == 1 ? sum : b.Unary(op::Unary::Kind::kSqrt, sum);
}

Value ArgReduce(NodeContext& node, Builder& b, bool largest) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetAttribute<int64_t>("axis"), x.rank());
  const Value indices = b.Add(op::ArgReduce{axis, largest}, {x});
  return DropReducedAxes(node, b, b.Cast(indices, x.dtype()), {axis});
}

Value Topk(NodeContext& node, Builder& b) {
  enum class Result : uint8_t { kIndices, kValues, kBoth };
  const auto result = node.GetEnum<Result>(
      "ret_typ",
      {{"indices", Result::kIndices}, {"value", Result::kValues}, {"both", Result::kBoth}});
  const Node& top_k = BuildTopK(node, b, node.GetInt("k", 1), false);
  const Value indices = b.Cast(top_k.result(1), node.GetType("dtype").dtype);
  if (result == Result::kBoth) node.SetOutput(1, indices);
  return result == Result::kIndices ? indices : top_k.result(0);
}

Value Sort(NodeContext& node, Builder& b) { return BuildTopK(node, b, 0, true).result(0); }

Value Argsort(NodeContext& node, Builder& b) {
  return b.Cast(BuildTopK(node, b, 0, true).result(1), node.GetType("dtype").dtype);
}

Value Dot(NodeContext& node, Builder& b) {
  Check(node.GetInput(1).rank() <= 2 &&
            (node.GetInput(0).rank() <= 2 || !node.GetBool("transpose_a")),
        "the right operand and any transposed operand must have rank 2 or less");
  return b.ExpandToRank(BatchDot(node, b), 1);
}

Value BatchDot(NodeContext& node, Builder& b) {
  const Value left = GetMatMulOperand(node, b, 0, "transpose_a");
  return layers::MatMul(b, left, GetMatMulOperand(node, b, 1, "transpose_b"));
}

}  // namespace catamount::mxnet::lower
