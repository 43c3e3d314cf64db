// Activations, arithmetic, comparisons, and training-only layers.
#include "formats/layers/activations.h"
#include "formats/layers/arithmetic.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Returns the `scalar` attribute of a _scalar operator, or else input 1.
Value GetRightOperand(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("is_int");
  return node.HasAttribute("scalar")
             ? b.Scalar(node.GetAttribute<double>("scalar"), node.GetInput(0).dtype())
             : node.GetInput(1);
}

/// Comparisons produce 0 or 1 in the type of their operands.
Value BuildBinary(Builder& b, op::Binary::Kind kind, Value x, Value y) {
  if (kind == op::Binary::Kind::kMod) return layers::FloorMod(b, x, y);
  return b.Cast(b.Binary(kind, x, y), x.dtype());
}

}  // namespace

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

Value Identity(NodeContext& node, Builder& /*b*/) { return node.GetInput(0); }

Value Dropout(NodeContext& node, Builder& /*b*/) {
  node.IgnoreAttributes({"p", "axes"});
  node.GetEnum<bool>("mode", {{"training", true}});
  return node.GetInput(0);
}

Value Loss(NodeContext& node, Builder& /*b*/) {
  node.IgnoreAttributes({"grad_scale", "valid_thresh", "normalization", "margin",
                         "regularization_coefficient", "use_linear"});
  return node.GetInput(0);
}

Value LogisticOutput(NodeContext& node, Builder& b) {
  return b.Unary(Function::kSigmoid, Loss(node, b));
}

Value Cast(NodeContext& node, Builder& b) {
  return node.constant_folder().half_types().AddCast(b, node.GetInput(0), node.GetType("dtype"));
}

Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind) {
  return b.Unary(kind, node.GetInput(0));
}

Value Activation(NodeContext& node, Builder& b) {
  const auto type = node.GetAttribute<std::string>("act_type");
  if (type == "relu") return Relu(node, b);
  if (type == "softsign") return layers::Softsign(b, node.GetInput(0));
  const auto function = node.GetEnum<Function>("act_type", {{"sigmoid", Function::kSigmoid},
                                                            {"tanh", Function::kTanh},
                                                            {"softrelu", Function::kSoftplus}});
  return Unary(node, b, function);
}

Value LeakyRelu(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const std::string type = node.GetString("act_type", "leaky");
  const float slope = node.GetFloat("slope", 0.25F);
  const float mean_slope =
      (node.GetFloat("lower_bound", 0.125F) + node.GetFloat("upper_bound", 0.334F)) / 2;
  if (type == "leaky") return b.Binary(kPRelu, x, slope);
  if (type == "rrelu") return b.Binary(kPRelu, x, mean_slope);
  if (type == "elu") return layers::Elu(b, x, slope);
  if (type == "selu") return layers::Selu(b, x);
  if (type == "gelu") return b.Unary(Function::kGelu, x);
  Check(type == "prelu", "act_type '{}' is not supported", type);
  const Value slopes = node.GetInput(1);
  return b.Binary(kPRelu, x, slopes.rank() < x.rank() ? ReshapePerChannel(b, slopes, x) : slopes);
}

Value Relu(NodeContext& node, Builder& b) { return b.Add(op::Clamp{}, {node.GetInput(0)}); }

Value Clip(NodeContext& node, Builder& b) {
  return b.Add(op::Clamp{node.GetAttribute<float>("a_min"), node.GetAttribute<float>("a_max")},
               {node.GetInput(0)});
}

Value HardSigmoid(NodeContext& node, Builder& b) {
  return layers::HardSigmoid(b, node.GetInput(0), node.GetFloat("alpha", 0.2F),
                             node.GetFloat("beta", 0.5F));
}

Value RoundHalfAwayFromZero(NodeContext& node, Builder& b) {
  // With the largest float below 0.5, the sum cannot be rounded up to the next integer.
  constexpr float kAlmostHalf = 0.49999997F;
  const Value shifted = b.Binary(kAdd, b.Unary(Function::kAbs, node.GetInput(0)), kAlmostHalf);
  const Value magnitude = b.Unary(Function::kFloor, shifted);
  return b.Binary(kMul, layers::Sign(b, node.GetInput(0)), magnitude);
}

Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  return BuildBinary(b, kind, node.GetInput(0), GetRightOperand(node, b));
}

Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind) {
  return BuildBinary(b, kind, GetRightOperand(node, b), node.GetInput(0));
}

Value NotEqual(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return b.Cast(layers::NotEqual(b, x, GetRightOperand(node, b)), x.dtype());
}

Value Where(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(1);
  Value condition = b.Cast(node.GetInput(0), DType::kBool);
  // A vector condition selects whole rows.
  while (condition.rank() < x.rank()) condition = InsertAxis(b, condition, -1);
  return b.Select(condition, x, node.GetInput(2));
}

}  // namespace catamount::mxnet::lower
