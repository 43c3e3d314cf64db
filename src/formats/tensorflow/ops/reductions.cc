// Reductions and TopK.
#include "base/check.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {

Value Reduce(NodeContext& node, Builder& b, op::Reduce::Kind kind) {
  const Value x = node.GetInput(0);
  const Axes axes = SortAxes(ResolveAxes(node.GetInputDims(1), x.rank()));
  const Value y = axes.empty() ? x : b.Add(op::Reduce{kind, axes}, {x});
  return node.GetBool("keep_dims") ? y : DropAxes(b, y, axes);
}

Value ArgReduce(NodeContext& node, Builder& b, bool largest) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInputInt(1), x.rank());
  const Value indices = DropAxes(b, b.Add(op::ArgReduce{axis, largest}, {x}), {axis});
  return b.Cast(indices, node.GetType("output_type", DType::kInt64).dtype);
}

Value TopK(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("sorted");  // With sorted=false, any order is valid.
  const Value x = node.GetInput(0);
  const Dims count = node.GetInputDims(1);
  Check(count.size() == 1, "k must be one number, but has {}", count.size());
  const Node& top_k = b.AddNode(op::TopK{ResolveAxis(-1, x.rank()), count[0]}, {x});
  return node.SetOutputs(
      {top_k.result(0), b.Cast(top_k.result(1), node.GetType("index_type", DType::kInt32).dtype)});
}

}  // namespace catamount::tensorflow::lower
