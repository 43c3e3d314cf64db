#include "backends/gpu/kernels/epilogue.h"

#include <algorithm>
#include <array>
#include <map>

namespace catamount::gpu {
namespace {

// Indexed by the operator's kind. $a, $b and $c are the operands.
constexpr auto kUnaryFormulas = MakeNames(
    "fabs($a)", "floor($a)", "ceil($a)", "rint($a)", "sqrt($a)", "exp($a)", "log($a)", "sin($a)",
    "cos($a)", "erf($a)", "tanh($a)", "sigmoid($a)",
    "clip($a, 0.0f, INFINITY) + log1p(exp(-fabs($a)))", "$a * sigmoid($a)",
    "$a * clip(fma($a, 1.0f / 6, 0.5f), 0.0f, 1.0f)", "0.5f * $a * (1 + erf($a * 0.70710678f))",
    "$a * sigmoid($a * fma($a * $a, 0.0713548163f, 1.59576912f))", "erfc($a)");
static_assert(kUnaryFormulas.size() == GetEnumNames(op::Unary::Kind{}).size());

constexpr auto kBinaryFormulas =
    MakeNames("$a + $b", "$a - $b", "$a * $b", "$a / $b", "fmod($a, $b)", "pow($a, $b)",
              "$b < $a || $b != $b ? $b : $a", "$b > $a || $b != $b ? $b : $a",
              "$a < 0 ? $a * $b : $a", "$a == $b", "$a < $b", "$a <= $b");
static_assert(kBinaryFormulas.size() == GetEnumNames(op::Binary::Kind{}).size());

/// Clamps `value` to the range of the quantized type. NaN becomes the minimum.
std::string EmitSaturate(std::string_view value, op::Quantize range) {
  return fmt::format("fmin(fmax({}, {}.0f), {:.1f}f)", value, range.to == DType::kInt8 ? -128 : 0,
                     range.max_value());
}

/// Whether `node` is a Quantize whose reciprocal scale can be precomputed.
bool HasConstantScale(const Node& node) {
  return Is<op::Quantize>(node.result()) && Is<op::Constant>(node.input(1));
}

/// `storage` is that of the region's result.
std::string GetFormula(const Node& node, StorageType storage) {
  if (const auto* unary = node.As<op::Unary>()) {
    if (unary->kind == op::Unary::Kind::kGelu && storage == StorageType::kFloat16)
      return "approximate_gelu($a)";
    return std::string(kUnaryFormulas[static_cast<size_t>(unary->kind)]);
  }
  if (const auto* binary = node.As<op::Binary>()) {
    return std::string(kBinaryFormulas[static_cast<size_t>(binary->kind)]);
  }
  if (const auto* round = node.As<op::RoundFloat>()) {
    return round->format == op::RoundFloat::Format::kFloat16
               ? "round_mantissa($a, 0x1p10f, 0x1p-14f, 65504.0f)"
               : "round_mantissa($a, 0x1p7f, 0x1p-126f, INFINITY)";
  }
  if (const auto* clamp = node.As<op::Clamp>()) {
    return fmt::format("clip($a, {}, {})", EmitFloatLiteral(clamp->low),
                       EmitFloatLiteral(clamp->high));
  }
  if (const auto* quantize = node.As<op::Quantize>()) {
    return EmitSaturate(
        HasConstantScale(node) ? "rint($a * $b) + $c" : "rint($a * (1.0f / $b)) + $c", *quantize);
  }
  if (const auto* cast = node.As<op::Cast>()) {
    if (cast->to == DType::kBool) return "$a != 0";
    return cast->to == DType::kFloat32 ? "$a"
                                       : "$a != $a ? 0 : " + EmitSaturate("trunc($a)", {cast->to});
  }
  return node.As<op::Select>() != nullptr ? "$a != 0 ? $b : $c" : "($a - $c) * $b";
}

View AddReciprocalConstant(Value scale, Planner& planner) {
  Tensor reciprocal = Tensor::Copy(DType::kFloat32, GetShape(scale), LoadConstant(scale).bytes());
  for (float& value : reciprocal.values<float>()) value = 1 / value;
  return planner.AddConstant(reciprocal);
}

std::optional<Epilogue::ResidualRelu> MatchResidualRelu(const FusionRegion& region,
                                                        Planner& planner) {
  if (region.producer == nullptr) return std::nullopt;
  Epilogue::ResidualRelu match;
  Value last = region.producer->result();
  for (const Node* node : region.elementwise) {
    const auto* clamp = node->As<op::Clamp>();
    if (match.applies_relu || std::ranges::count(node->inputs(), last) != 1) return std::nullopt;
    if (clamp != nullptr && clamp->low == 0 && clamp->high == op::Clamp().high) {
      match.applies_relu = true;
    } else if (Is(node->result(), op::Binary::Kind::kAdd) && !match.residual) {
      match.residual = planner.GetView(node->input(node->input(0) == last ? 1 : 0));
    } else {
      return std::nullopt;
    }
    last = node->result();
  }
  return match;
}

}  // namespace

bool IsElementwise(const Node& node) {
  return HoldsAny<op::Unary, op::Clamp, op::Binary, op::Select, op::Cast, op::Quantize,
                  op::Dequantize, op::RoundFloat>(node.op());
}

Epilogue::Epilogue(const FusionRegion& region, Planner& planner)
    : result_(planner.AllocateOutput(region.result())),
      residual_relu_(MatchResidualRelu(region, planner)) {
  std::map<Value, std::string> names;
  if (region.producer != nullptr) names[region.producer->result()] = "v[e]";
  for (const Node* node : region.elementwise) {
    std::array<std::string, 3> operands;
    for (size_t i = 0; i < node->inputs().size(); ++i) {
      const Value input = node->input(i);
      if (i == 1 && HasConstantScale(*node)) {
        operands[i] = AddOperand(AddReciprocalConstant(input, planner));
        continue;
      }
      if (!names.contains(input)) names[input] = AddOperand(planner.GetView(input));
      operands[i] = names[input];
    }
    const std::string name = fmt::format("t{}", names.size());
    formula_ +=
        fmt::format("const float {} = {};\n", name,
                    ExpandTemplate(GetFormula(*node, result_.storage),
                                   {{"a", operands[0]}, {"b", operands[1]}, {"c", operands[2]}}));
    names[node->result()] = name;
    summary_ += fmt::format(" + {}", GetLayerKind(*node));
  }
  formula_ += fmt::format("v[e] = {};\n", names.at(region.result()));
}

std::string Epilogue::AddOperand(const View& operand) {
  View expanded = operand;
  expanded.shape.insert(expanded.shape.begin(), result_.rank() - operand.rank(), 1);
  expanded.strides.insert(expanded.strides.begin(), result_.rank() - operand.rank(), 0);
  operands_.push_back(expanded.BroadcastTo(result_.shape));
  return fmt::format("operand{}[e]", operands_.size() - 1);
}

void Epilogue::Prepend(char operation, const View& operand) {
  formula_.insert(0, fmt::format("v[e] {}= {};\n", operation, AddOperand(operand)));
}

std::string Epilogue::EmitCompute(KernelEmitter& emitter, std::string_view index) const {
  std::string source;
  for (size_t i = 0; i < operands_.size(); ++i) {
    source += emitter.EmitLoad(operands_[i], fmt::format("operand{}", i), index);
  }
  return fmt::format("{}EACH {{\n{}}}\n", source, formula_);
}

}  // namespace catamount::gpu
