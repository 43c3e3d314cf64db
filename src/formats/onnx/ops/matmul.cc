// Matrix multiplication operators.
#include "formats/layers/arithmetic.h"
#include "formats/layers/einsum.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

Value MatMul(NodeContext& node, Builder& b) {
  return layers::MatMul(b, node.GetInput(0), node.GetInput(1));
}

Value Einsum(NodeContext& node, Builder& b) {
  return layers::Einsum(b, node.GetAttribute<std::string>("equation"), node.GetInputs());
}

Value Gemm(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  if (node.GetBool("transA") && x.rank() > 1) x = TransposeMatrix(b, x);
  const Value weights = node.GetInput(1);
  CheckRank(weights.type(), 2);
  const bool transposes_b = node.GetBool("transB");
  const Dim& outputs = weights.dims()[transposes_b ? 0 : 1];
  const float alpha = node.GetFloat("alpha", 1);
  const float beta = node.GetFloat("beta", 1);
  node.IgnoreInput(2);
  std::optional<Value> addend;
  if (node.HasInput(2) && beta != 0) addend = ScaleBy(b, node.GetInput(2), beta);

  Value y;
  if (x.dtype() != DType::kFloat64 && node.constant_folder().IsFixed(weights) &&
      IsStatic(weights.dims())) {
    const bool is_bias = addend && alpha == 1 && node.constant_folder().IsFixed(*addend) &&
                         (addend->dims() == Dims{outputs} || addend->dims() == Dims{1, outputs});
    const Value bias = is_bias ? b.Reshape(*addend, {outputs}) : MakeFull(b, 0, {outputs});
    y = b.Add(op::Dense{}, {x, transposes_b ? weights : TransposeMatrix(b, weights), bias});
    if (is_bias) return y;
  } else {
    y = layers::MatMul(b, x, transposes_b ? TransposeMatrix(b, weights) : weights);
  }
  y = ScaleBy(b, y, alpha);
  return addend ? b.Binary(kAdd, y, *addend) : y;
}

}  // namespace catamount::onnx::lower
