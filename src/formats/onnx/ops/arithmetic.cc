// Arithmetic, comparisons and logic.
#include "formats/layers/arithmetic.h"

#include <limits>

#include "formats/onnx/element_type.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

Value LowerCast(NodeContext& node, Builder& b, StoredType to) {
  // These apply only to float8 types.
  node.IgnoreAttributes({"saturate", "round_mode"});
  const Value x = node.GetInput(0);
  const bool is_integer_to_float32 = to.dtype == DType::kFloat32 && !IsFloat(x.dtype());
  return node.constant_folder().half_types().AddCast(
      b, is_integer_to_float32 ? GetInputAsFloat(node, b, 0) : x, to);
}

}  // namespace

Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind) {
  return b.Unary(kind, node.GetInput(0));
}

Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  const std::vector<Value> inputs = node.GetInputs();
  Value result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = b.Binary(kind, result, inputs[i]);
  return result;
}

Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  return b.Binary(kind, node.GetInput(1), node.GetInput(0));
}

Value Tan(NodeContext& node, Builder& b) {
  const Value sine = b.Unary(op::Unary::Kind::kSin, node.GetInput(0));
  return b.Binary(kDiv, sine, b.Unary(op::Unary::Kind::kCos, node.GetInput(0)));
}

Value Pow(NodeContext& node, Builder& b) {
  const Value base = node.GetInput(0);
  const Value exponent = node.GetInput(1);
  const bool has_wider_exponent = IsFloat(exponent.dtype()) && base.dtype() != DType::kFloat64;
  const DType common = has_wider_exponent ? exponent.dtype() : base.dtype();
  const Value wide_base = b.Cast(base, common);
  return b.Cast(b.Binary(kPow, wide_base, b.Cast(exponent, common)), base.dtype());
}

Value Mod(NodeContext& node, Builder& b) {
  if (node.GetBool("fmod")) return b.Binary(kMod, node.GetInput(0), node.GetInput(1));
  return layers::FloorMod(b, node.GetInput(0), node.GetInput(1));
}

Value Mean(NodeContext& node, Builder& b) {
  return b.Binary(kDiv, Binary(node, b, kAdd), static_cast<double>(node.GetInputs().size()));
}

Value Xor(NodeContext& node, Builder& b) {
  return layers::NotEqual(b, node.GetInput(0), node.GetInput(1));
}

Value IsNaN(NodeContext& node, Builder& b) {
  return layers::NotEqual(b, node.GetInput(0), node.GetInput(0));
}

Value IsInf(NodeContext& node, Builder& b) {
  const auto detect = [&](std::string_view attribute, double sign) {
    using Limits = std::numeric_limits<double>;  // Nothing equals NaN.
    const double target = node.GetBool(attribute, true) ? Limits::infinity() : Limits::quiet_NaN();
    return b.Binary(kEqual, node.GetInput(0), sign * target);
  };
  const Value positive = detect("detect_positive", 1);
  return b.Binary(kMax, positive, detect("detect_negative", -1));
}

Value Where(NodeContext& node, Builder& b) {
  return b.Select(node.GetInput(0), node.GetInput(1), node.GetInput(2));
}

Value Cast(NodeContext& node, Builder& b) {
  return LowerCast(node, b, ToStoredType(node.GetAttribute<int64_t>("to")));
}

Value CastLike(NodeContext& node, Builder& b) {
  return LowerCast(node, b, node.constant_folder().half_types().GetType(node.GetInput(1)));
}

}  // namespace catamount::onnx::lower
