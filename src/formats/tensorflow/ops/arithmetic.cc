// Arithmetic, comparisons, activations and matrix multiplication.
#include "formats/layers/arithmetic.h"

#include "formats/layers/activations.h"
#include "formats/layers/einsum.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind) {
  return b.Unary(kind, node.GetInput(0));
}

Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  node.IgnoreAttribute("incompatible_shape_error");  // Incompatible shapes are always an error.
  return b.Binary(kind, node.GetInput(0), node.GetInput(1));
}

Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  return b.Binary(kind, node.GetInput(1), node.GetInput(0));
}

Value SquaredDifference(NodeContext& node, Builder& b) {
  const Value difference = Binary(node, b, kSub);
  return b.Binary(kMul, difference, difference);
}

Value DivNoNan(NodeContext& node, Builder& b) {
  const Value quotient = Binary(node, b, kDiv);
  const Value is_zero_divisor = b.Binary(kEqual, node.GetInput(1), 0);
  return b.Select(is_zero_divisor, b.Scalar(0), quotient);
}

Value FloorMod(NodeContext& node, Builder& b) {
  return layers::FloorMod(b, node.GetInput(0), node.GetInput(1));
}

Value FloorDivide(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  if (IsFloat(x.dtype())) return b.Unary(Function::kFloor, Binary(node, b, kDiv));
  return b.Binary(kDiv, b.Binary(kSub, x, FloorMod(node, b)), node.GetInput(1));
}

Value NotEqual(NodeContext& node, Builder& b) { return layers::Not(b, Binary(node, b, kEqual)); }

Value Select(NodeContext& node, Builder& b) {
  // A vector condition selects whole rows.
  Dims dims = node.GetInput(0).dims();
  dims.resize(node.GetInput(1).rank(), 1);
  return b.Select(b.Reshape(node.GetInput(0), dims), node.GetInput(1), node.GetInput(2));
}

Value SelectV2(NodeContext& node, Builder& b) {
  return b.Select(node.GetInput(0), node.GetInput(1), node.GetInput(2));
}

Value Cast(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const StoredType type = node.GetType("DstT", DType::kFloat32);
  const bool is_float_downcast =
      IsFloat(x.dtype()) && IsFloat(type.dtype) &&
      type.size() < node.constant_folder().half_types().GetType(x).size();
  Check(!node.GetBool("Truncate") || !is_float_downcast,
        "Truncate=true is not supported in a cast to a narrower float");
  return node.constant_folder().half_types().AddCast(b, x, type);
}

Value ClipByValue(NodeContext& node, Builder& b) {
  return b.Binary(kMax, b.Binary(kMin, node.GetInput(0), node.GetInput(2)), node.GetInput(1));
}

Value Relu(NodeContext& node, Builder& b) { return b.Binary(kMax, node.GetInput(0), 0); }
Value Relu6(NodeContext& node, Builder& b) { return b.Add(op::Clamp{0, 6}, {node.GetInput(0)}); }
Value Elu(NodeContext& node, Builder& b) { return layers::Elu(b, node.GetInput(0)); }
Value Selu(NodeContext& node, Builder& b) { return layers::Selu(b, node.GetInput(0)); }

Value LeakyRelu(NodeContext& node, Builder& b) {
  return b.Binary(kPRelu, node.GetInput(0), node.GetFloat("alpha", 0.2F));
}

Value Softmax(NodeContext& node, Builder& b, bool log) {
  return b.Add(op::Softmax{ResolveAxis(-1, node.GetInput(0).rank()), log}, {node.GetInput(0)});
}

Value MatMul(NodeContext& node, Builder& b) {
  node.IgnoreAttributes({"grad_a", "grad_b", "grad_x", "grad_y"});
  const auto get_operand = [&](size_t i, std::string_view matmul_attribute,
                               std::string_view batch_matmul_attribute) {
    const Value x = node.GetInput(i);
    CheckFloat(x.type(), 2);
    return node.GetBool(matmul_attribute) || node.GetBool(batch_matmul_attribute)
               ? TransposeMatrix(b, x)
               : x;
  };
  const Value left = get_operand(0, "transpose_a", "adj_x");
  return layers::MatMul(b, left, get_operand(1, "transpose_b", "adj_y"));
}

Value Einsum(NodeContext& node, Builder& b) {
  return layers::Einsum(b, node.GetString("equation"), node.GetInputs());
}

}  // namespace catamount::tensorflow::lower
