// Activation functions.
#include "formats/layers/activations.h"

#include <limits>

#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

Value Relu(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return IsFloat(x.dtype()) ? b.Add(op::Clamp{}, {x}) : b.Binary(kMax, x, 0);
}

Value Clip(NodeContext& node, Builder& b) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  Value x = node.GetInput(0);
  if (node.opset() < 11) {
    return b.Add(op::Clamp{node.GetFloat("min", -kInfinity), node.GetFloat("max", kInfinity)}, {x});
  }
  const auto is_constant = [&](size_t i) {
    return !node.HasInput(i) || node.constant_folder().FindConstant(node.GetInput(i)) != nullptr;
  };
  if (x.dtype() == DType::kFloat32 && is_constant(1) && is_constant(2)) {
    const auto bound = [&](size_t i, float default_value) {
      return node.HasInput(i) ? static_cast<float>(node.GetInputNumber(i)) : default_value;
    };
    return b.Add(op::Clamp{bound(1, -kInfinity), bound(2, kInfinity)}, {x});
  }
  if (node.HasInput(1)) x = b.Binary(kMax, x, node.GetInput(1));
  return node.HasInput(2) ? b.Binary(kMin, x, node.GetInput(2)) : x;
}

Value LeakyRelu(NodeContext& node, Builder& b) {
  return b.Binary(kPRelu, node.GetInput(0), node.GetFloat("alpha", 0.01F));
}

Value PRelu(NodeContext& node, Builder& b) {
  return b.Binary(kPRelu, node.GetInput(0), node.GetInput(1));
}

Value HardSigmoid(NodeContext& node, Builder& b) {
  return layers::HardSigmoid(b, node.GetInput(0), node.GetFloat("alpha", 0.2F),
                             node.GetFloat("beta", 0.5F));
}

Value Elu(NodeContext& node, Builder& b) {
  return layers::Elu(b, node.GetInput(0), node.GetFloat("alpha", 1));
}

Value Celu(NodeContext& node, Builder& b) {
  const float alpha = node.GetFloat("alpha", 1);
  Check(alpha != 0, "alpha must not be 0");
  return layers::Elu(b, node.GetInput(0), alpha, alpha);
}

Value Selu(NodeContext& node, Builder& b) {
  return layers::Selu(b, node.GetInput(0), node.GetFloat("alpha", layers::kSeluAlpha),
                      node.GetFloat("gamma", layers::kSeluGamma));
}

Value Gelu(NodeContext& node, Builder& b) {
  const auto kind = node.GetEnum<Function>(
      "approximate", {{"none", Function::kGelu}, {"tanh", Function::kGeluTanh}});
  return b.Unary(kind, node.GetInput(0));
}

Value Swish(NodeContext& node, Builder& b) {
  return layers::Swish(b, node.GetInput(0), node.GetFloat("alpha", 1));
}

Value ThresholdedRelu(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Value is_above = b.Binary(kLess, b.Scalar(node.GetFloat("alpha", 1)), x);
  return b.Select(is_above, x, b.Scalar(0));
}

Value Gated(NodeContext& node, Builder& b, Lowering activation) {
  return b.Binary(kMul, activation(node, b), node.GetInput(1));
}

}  // namespace catamount::onnx::lower
