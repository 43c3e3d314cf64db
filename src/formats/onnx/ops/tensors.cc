// Operators that create a tensor from attributes or sizes, or pass one through.
#include <algorithm>
#include <array>

#include "formats/layers/activations.h"
#include "formats/layers/indexing.h"
#include "formats/lowering.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

Tensor ReadConstantValue(NodeContext& node) {
  const auto list = [](const auto& values) { return Tensor::Of({std::ssize(values)}, values); };
  if (node.HasAttribute("value_int"))
    return Tensor::Of<int64_t>({}, {node.GetAttribute<int64_t>("value_int")});
  if (node.HasAttribute("value_float"))
    return Tensor::Of<float>({}, {node.GetAttribute<float>("value_float")});
  if (node.HasAttribute("value_ints")) return list(node.GetInts("value_ints"));
  if (node.HasAttribute("value_floats"))
    return list(node.GetAttribute<std::vector<float>>("value_floats"));
  if (!node.HasAttribute("value"))
    node.CheckAllAttributesRead();  // Reports the unsupported attribute, such as value_string.
  return node.GetAttribute<StoredTensor>("value")();
}

}  // namespace

Value Constant(NodeContext& node, Builder& b) { return b.Constant(ReadConstantValue(node)); }

Value ConstantOfShape(NodeContext& node, Builder& b) {
  const Tensor value = node.HasAttribute("value") ? node.GetAttribute<StoredTensor>("value")()
                                                  : Tensor::Zeros(DType::kFloat32, {});
  return MakeFull(b, value, node.GetInputCounts(b, 0));
}

Value Range(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("stash_type");
  const std::array bounds = {node.GetInput(0), node.GetInput(1), node.GetInput(2)};
  if (std::ranges::all_of(bounds,
                          [&](Value bound) { return node.constant_folder().IsFixed(bound); })) {
    return layers::Range(b, node.constant_folder(), bounds[0], bounds[1], bounds[2]);
  }
  const Value start = b.Reshape(bounds[0], {});
  const Value step = b.Reshape(bounds[2], {});
  const Value span = b.Binary(kSub, bounds[1], start);
  const Value count =
      IsFloat(step.dtype())
          ? b.Unary(op::Unary::Kind::kCeil, b.Binary(kDiv, span, step))
          : b.Binary(kDiv, b.Binary(kAdd, span, b.Binary(kSub, step, layers::Sign(b, step))), step);
  const Dim length = node.DefineSize(b, b.Binary(kMax, count, 0));
  return b.Binary(kAdd, b.Binary(kMul, b.Cast(b.Add(op::Iota{length}), step.dtype()), step), start);
}

Value Identity(NodeContext& node, Builder& /*b*/) { return node.GetInput(0); }

Value Dropout(NodeContext& node, Builder& b) {
  node.IgnoreAttributes({"ratio", "seed"});
  node.IgnoreInput(1);
  const bool is_training = node.HasInput(2) && node.GetInputNumber(2) != 0;
  Check(!is_training || (node.HasInput(1) && node.GetInputNumber(1) == 0),
        "training mode is not supported");
  const Value x = node.GetInput(0);
  const DType mask = node.opset() < 10 ? x.dtype() : DType::kBool;
  if (node.output_count() > 1) node.SetOutput(1, MakeFull(b, 1, x.dims(), mask));
  return x;
}

Value GetShapeTensor(NodeContext& node, Builder& b) {
  const Dims& dims = node.GetInput(0).dims();
  const int64_t rank = std::ssize(dims);
  const auto bound = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = bound(node.GetInt("start", 0));
  const int64_t end = std::max(bound(node.GetInt("end", rank)), start);
  return b.Add(op::Sizes{{dims.begin() + start, dims.begin() + end}});
}

Value Size(NodeContext& node, Builder& b) {
  return b.Reshape(b.Add(op::Sizes{{ComputeProduct(node.GetInput(0).dims())}}), {});
}

Value NonZero(NodeContext& node, Builder& b) {
  return b.Add(op::NonZero{node.symbols().CreateName("nonzero")}, {node.GetInput(0)});
}

Value Trilu(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Dim& height = x.dims()[ResolveAxis(-2, x.rank())];
  Value diagonal = InsertAxis(b, b.Add(op::Iota{height}), 1);
  if (node.HasInput(1)) diagonal = b.Binary(kAdd, diagonal, node.GetInput(1));
  const Value column = b.Add(op::Iota{x.dims().back()});
  const Value kept = node.GetBool("upper", true) ? b.Binary(kLessEqual, diagonal, column)
                                                 : b.Binary(kLessEqual, column, diagonal);
  return b.Select(kept, x, b.Scalar(0, x.dtype()));
}

Value EyeLike(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 2);
  const Value diagonal =
      b.Binary(kAdd, IotaAlong(b, x.dims()[0], 0, 2), MakeScalar(b, node.GetInt("k", 0)));
  return b.Cast(
      b.Binary(kEqual, diagonal, IotaAlong(b, x.dims()[1], 1, 2)),
      node.HasAttribute("dtype") ? ToDType(node.GetAttribute<int64_t>("dtype")) : x.dtype());
}

Value OneHot(NodeContext& node, Builder& b) {
  const int rank = node.GetInput(0).rank() + 1;
  const int axis = ResolveAxis(node.GetInt("axis", -1), rank);
  const Dim depth = node.GetInputCount(b, 1);
  const Value signed_index = InsertAxis(b, b.Cast(node.GetInput(0), DType::kInt64), axis);
  const Value from_end = b.Binary(kAdd, signed_index, MakeScalar(b, depth));
  const Value index = b.Select(b.Binary(kLess, signed_index, 0), from_end, signed_index);
  const Value values = b.Reshape(node.GetInput(2), {2});
  return b.Select(b.Binary(kEqual, index, IotaAlong(b, depth, axis, rank)),
                  b.Slice(values, 0, 1, 1), b.Slice(values, 0, 0, 1));
}

}  // namespace catamount::onnx::lower
