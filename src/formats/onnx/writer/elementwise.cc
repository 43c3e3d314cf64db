// Elementwise operators, which work in any layout.
#include <algorithm>

#include "formats/onnx/element_type.h"
#include "formats/onnx/writer/legalize.h"
#include "formats/onnx/writer/nodes.h"
#include "graph/reshape_blocks.h"
#include "graph/values.h"

namespace catamount::onnx::writer {
namespace {

/// Emits `op` on all operands of `node`, which broadcast to one shape.
void EmitBroadcasting(const Node& node, ExportContext& ctx, const std::string& op,
                      Attributes attributes = {}) {
  const Axes layout = ctx.layouts.ChooseCommon(node.inputs());
  const bool all_constant = std::ranges::all_of(node.inputs(), &Value::As<op::Constant>);
  TensorNames inputs;
  for (const Value input : node.inputs()) {
    Dims dims = Permute(input.dims(), layout);
    if (Is<op::Constant>(input) && !all_constant) {
      const auto is_non_unit = [](const Dim& dim) { return dim != 1; };
      dims.erase(dims.begin(), std::ranges::find_if(dims, is_non_unit));
    }
    inputs.push_back(ctx.layouts.GetTensor(input, layout, dims, "constant"));
  }
  ctx.Emit(node, layout, op, std::move(inputs), std::move(attributes));
}

/// Emits the Quantize or Dequantize `node` in `layout`. Its scale and zero point must have the
/// same shape, and vary along at most one axis.
std::string EmitQdq(const Node& node, const Axes& layout, ExportContext& ctx) {
  const bool quantizes = node.As<op::Quantize>() != nullptr;
  const DType dtype = (quantizes ? node.result() : node.input(0)).dtype();
  const Value scale = node.input(1);
  const Axes varying = GetNonUnitAxes(scale.dims());
  const Dims dims = Permute(scale.dims(), varying);

  std::string zero_point;
  if (const auto* constant = node.input(2).As<op::Constant>()) {
    zero_point = ctx.builder.AddConstant(
        "zero_point", constant->Load().ConvertedTo(dtype).Reshaped(ToShape(dims)));
  } else {
    zero_point = ctx.builder.Add("Cast", {ctx.layouts.GetTensor(node.input(2), layout, dims, {})},
                                 {{"to", ToOnnxType(dtype)}});
  }
  Attributes attributes;
  if (!varying.empty()) attributes["axis"] = FindAxis(varying[0], layout);
  return ctx.builder.Add(quantizes ? "QuantizeLinear" : "DequantizeLinear",
                         {ctx.layouts.GetTensor(node.input(0), layout, "quantized"),
                          ctx.layouts.GetTensor(scale, layout, dims, "scale"), zero_point},
                         attributes);
}

}  // namespace

void Write(const op::Unary& unary, const Node& node, ExportContext& ctx) {
  using enum op::Unary::Kind;
  static const std::map<op::Unary::Kind, std::string> kOperators = {
      {kAbs, "Abs"},           {kFloor, "Floor"},
      {kCeil, "Ceil"},         {kRound, "Round"},
      {kSqrt, "Sqrt"},         {kExp, "Exp"},
      {kLog, "Log"},           {kSin, "Sin"},
      {kCos, "Cos"},           {kErf, "Erf"},
      {kTanh, "Tanh"},         {kSigmoid, "Sigmoid"},
      {kSoftplus, "Softplus"}, {kHardSwish, "HardSwish"}};
  ctx.EmitOnInput(node, kOperators.at(unary.kind));
}

void Write(const op::Clamp& clamp, const Node& node, ExportContext& ctx) {
  const bool has_max = clamp.high != op::Clamp{}.high;
  if (clamp.low == 0 && !has_max) return ctx.EmitOnInput(node, "Relu");
  const DType dtype = node.result().dtype();
  TensorNames bounds = {ctx.builder.AddScalar("min", clamp.low, dtype)};
  if (has_max) bounds.push_back(ctx.builder.AddScalar("max", clamp.high, dtype));
  ctx.EmitOnInput(node, "Clip", bounds);
}

void Write(const op::Binary& binary, const Node& node, ExportContext& ctx) {
  using enum op::Binary::Kind;
  static const std::map<op::Binary::Kind, std::string> kOperators = {{kAdd, "Add"},
                                                                     {kSub, "Sub"},
                                                                     {kMul, "Mul"},
                                                                     {kDiv, "Div"},
                                                                     {kPow, "Pow"},
                                                                     {kMin, "Min"},
                                                                     {kMax, "Max"},
                                                                     {kPRelu, "PRelu"},
                                                                     {kEqual, "Equal"},
                                                                     {kLess, "Less"},
                                                                     {kLessEqual, "LessOrEqual"}};
  if (binary.kind == kMod) return EmitBroadcasting(node, ctx, "Mod", {{"fmod", 1}});
  if (node.result().dtype() == DType::kBool && !binary.is_comparison()) {
    return EmitBroadcasting(node, ctx, binary.kind == kMin ? "And" : "Or");
  }
  if (const auto slope = binary.kind == kPRelu ? GetSplatValue(node.input(1)) : std::nullopt) {
    return ctx.EmitOnInput(node, "LeakyRelu", {}, {{"alpha", static_cast<float>(*slope)}});
  }
  EmitBroadcasting(node, ctx, kOperators.at(binary.kind));
}

void Write(const op::Select& /*select*/, const Node& node, ExportContext& ctx) {
  EmitBroadcasting(node, ctx, "Where");
}

void Write(const op::Cast& cast, const Node& node, ExportContext& ctx) {
  const Value x = node.input(0);
  const Axes layout = ctx.layouts.Get(x);
  std::string tensor = ctx.layouts.GetTensor(x, layout);
  // ONNX leaves the cast of an out-of-range float undefined.
  if (IsFloat(x.dtype()) && (cast.to == DType::kUint8 || cast.to == DType::kInt8)) {
    const double min = cast.to == DType::kUint8 ? 0 : -128;
    tensor = ctx.builder.Add("Clip", {tensor, ctx.builder.AddScalar("min", min, x.dtype()),
                                      ctx.builder.AddScalar("max", min + 255, x.dtype())});
  }
  ctx.Emit(node, layout, "Cast", {tensor}, {{"to", ToOnnxType(cast.to)}});
}

void Write(const op::RoundFloat& round, const Node& node, ExportContext& ctx) {
  const Axes layout = ctx.layouts.Get(node.input(0));
  const std::string rounded =
      ctx.builder.Add("Cast", {ctx.layouts.GetTensor(node.input(0), layout)},
                      {{"to", ToOnnxType(GetName(round.format))}});
  ctx.Emit(node, layout, "Cast", {rounded}, {{"to", ToOnnxType(DType::kFloat32)}});
}

void WriteQdq(const Node& node, ExportContext& ctx) {
  const Axes layout = ctx.layouts.Get(node.input(0));
  ctx.layouts.Set(node.result(), EmitQdq(node, layout, ctx), layout);
}

std::string GetWeights(Value weights, const Axes& layout, ExportContext& ctx) {
  const bool is_quantized = Is<op::Dequantize>(weights) && Is<op::Constant>(weights.input(0));
  return is_quantized && layout != ctx.layouts.Get(weights)
             ? EmitQdq(weights.node(), layout, ctx)
             : ctx.layouts.GetTensor(weights, layout, "weights");
}

}  // namespace catamount::onnx::writer
