// Layers that produce or consume indices, which Caffe stores as floats.
#include <array>

#include "base/check.h"
#include "formats/caffe/node_context.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

struct TopKResult {
  Value values;
  Value indices;
};

/// Among equal values, Caffe ranks the higher index first.
TopKResult BuildTopK(Builder& b, Value x, int axis, int64_t count) {
  if (count == 1) {
    return {b.Add(op::Reduce{op::Reduce::Kind::kMax, {axis}}, {x}),
            b.Cast(b.Add(op::ArgReduce{.axis = axis, .select_last_index = true}, {x}),
                   DType::kFloat32)};
  }
  const Dim& length = x.dims()[axis];
  const Node& top_k = b.AddNode(op::TopK{axis, count}, {ReverseAxis(b, x, axis)});
  const Value last_index = b.Scalar(static_cast<double>(length.number() - 1));
  return {top_k.result(0),
          b.Binary(op::Binary::Kind::kSub, last_index, b.Cast(top_k.result(1), DType::kFloat32))};
}

Tops ArgMax(NodeContext& node, Builder& b) {
  const schema::ArgMax& param = node.spec().argmax_param();
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 1);
  Check(param.top_k() >= 1, "top_k must be positive");
  if (param.has_axis()) {
    const TopKResult top_k = BuildTopK(b, x, ResolveAxis(param.axis(), x.rank()), param.top_k());
    return {param.out_max_val() ? top_k.values : top_k.indices};
  }
  const TopKResult top_k = BuildTopK(b, layers::Flatten(b, x, 1), 1, param.top_k());
  Dims dims = {x.dims()[0], param.out_max_val() ? 2 : 1, param.top_k()};
  if (x.rank() > 3) dims.resize(x.rank(), 1);
  return {b.Reshape(
      param.out_max_val() ? b.Add(op::Concat{1}, {top_k.indices, top_k.values}) : top_k.indices,
      dims)};
}

Tops BatchReindex(NodeContext& node, Builder& b) {
  CheckRank(node.GetInput(1).type(), 1);
  return {b.Add(op::Gather{0}, {node.GetInput(0), b.Cast(node.GetInput(1), DType::kInt64)})};
}

/// Keeps the samples for which the last bottom is nonzero.
Tops Filter(NodeContext& node, Builder& b) {
  const Value selector = node.GetInputs().back();
  CheckFloat(selector.type(), 1);
  const op::NonZero non_zero{node.symbols().CreateName("selected")};
  const Value indices =
      DropAxes(b, b.Add(non_zero, {b.Reshape(selector, {selector.dims()[0]})}), {0});
  Tops tops = node.GetInputs();
  tops.pop_back();
  for (Value& top : tops) top = b.Add(op::Gather{0}, {top, indices});
  return tops;
}

}  // namespace

std::span<const LayerLowering> GetIndexingLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"ArgMax", ArgMax},
      {"BatchReindex", BatchReindex, 2},
      {"Filter", Filter, 2, LayerLowering::kUnlimited},
  });
  return kTable;
}

}  // namespace catamount::caffe
