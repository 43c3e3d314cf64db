// Operators that create a tensor from attributes or from a shape.
#include <algorithm>
#include <cmath>

#include "base/dtype.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Returns `count` elements of start, start + step, ..., in which each value occurs `repeat` times.
Value BuildSequence(NodeContext& node, Builder& b, const Dim& count, double start) {
  using enum op::Binary::Kind;
  const int64_t repeat = node.GetInt("repeat", 1);
  Check(repeat >= 1, "repeat must be at least 1, but is {}", repeat);
  const Value indices = b.Binary(kDiv, b.Add(op::Iota{count}), static_cast<double>(repeat));
  return b.Binary(kAdd, ScaleBy(b, b.Cast(indices, DType::kFloat32), node.GetDouble("step", 1)),
                  start);
}

}  // namespace

Value FullLike(NodeContext& node, Builder& b, int value) {
  return MakeFull(b, value, node.GetInput(0).dims(), node.GetInput(0).dtype());
}

Value Full(NodeContext& node, Builder& b, int value) {
  node.IgnoreAttribute("ctx");
  const Shape shape = node.GetInts("shape");
  Check(std::ranges::count(shape, 0) == 0, "the shape {} has an unknown dimension",
        ToString(shape));
  return MakeFull(b, node.GetDouble("value", value), ToDims(shape), node.GetType("dtype").dtype);
}

Value Arange(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("ctx");
  Check(!node.GetBool("infer_range"), "infer_range is not supported");
  const double start = node.HasAttribute("stop") ? node.GetAttribute<double>("start") : 0;
  const auto stop = node.GetAttribute<double>(node.HasAttribute("stop") ? "stop" : "start");
  const Dim count = ConvertElement<int64_t>(std::ceil((stop - start) / node.GetDouble("step", 1)));
  return b.Cast(BuildSequence(node, b, count * node.GetInt("repeat", 1), start),
                node.GetType("dtype").dtype);
}

Value ArangeLike(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("ctx");
  const Value x = node.GetInput(0);
  const Dims dims = node.HasAttribute("axis")
                        ? Dims{x.dims()[ResolveAxis(node.GetAttribute<int64_t>("axis"), x.rank())]}
                        : x.dims();
  const Value values = BuildSequence(node, b, ComputeProduct(dims), node.GetDouble("start", 0));
  return b.Cast(b.Reshape(values, dims), x.dtype());
}

}  // namespace catamount::mxnet::lower
