// Activations and elementwise arithmetic.
#include <algorithm>
#include <array>
#include <cmath>

#include "base/check.h"
#include "formats/caffe/node_context.h"
#include "formats/layers/activations.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

template <Function kFunction>
Tops Activation(NodeContext& node, Builder& b) {
  return {b.Unary(kFunction, node.GetInput(0))};
}

Tops Relu(NodeContext& node, Builder& b) {
  const float slope = node.spec().relu_param().negative_slope();
  return {slope == 0 ? b.Add(op::Clamp{}, {node.GetInput(0)})
                     : b.Binary(kPRelu, node.GetInput(0), slope)};
}

Tops Relu6(NodeContext& node, Builder& b) {
  Check(node.spec().relu6_param().negative_slope() == 0, "a negative_slope is not supported");
  return {b.Add(op::Clamp{0, 6}, {node.GetInput(0)})};
}

Tops PRelu(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const Dim count = node.spec().prelu_param().channel_shared() ? 1 : x.dims()[1];
  return {b.Binary(kPRelu, x, ReshapePerChannel(b, node.ReadBlob(b, {count}), x))};
}

Tops Clip(NodeContext& node, Builder& b) {
  const schema::Clip& param = node.spec().clip_param();
  Check(param.has_min() && param.has_max(), "clip_param requires both min and max");
  return {b.Add(op::Clamp{param.min(), param.max()}, {node.GetInput(0)})};
}

Tops Elu(NodeContext& node, Builder& b) {
  return {layers::Elu(b, node.GetInput(0), node.spec().elu_param().alpha())};
}

Tops Swish(NodeContext& node, Builder& b) {
  return {layers::Swish(b, node.GetInput(0), node.spec().swish_param().beta())};
}

Tops Threshold(NodeContext& node, Builder& b) {
  const Value threshold = b.Scalar(node.spec().threshold_param().threshold());
  return {b.Cast(b.Binary(kLess, threshold, node.GetInput(0)), DType::kFloat32)};
}

Value ApplyScaleAndShift(Builder& b, Value x, double scale, double shift) {
  return shift == 0 ? ScaleBy(b, x, scale) : b.Binary(kAdd, ScaleBy(b, x, scale), shift);
}

Tops Power(NodeContext& node, Builder& b) {
  const schema::Power& param = node.spec().power_param();
  const Value base = ApplyScaleAndShift(b, node.GetInput(0), param.scale(), param.shift());
  return {param.power() == 1 ? base : b.Binary(kPow, base, param.power())};
}

double ComputeLogBase(const schema::Exponent& param) {
  Check(param.base() == -1 || param.base() > 0, "base must be positive, or -1 for e, but is {}",
        param.base());
  return param.base() == -1 ? 1 : std::log(double{param.base()});
}

Tops Exp(NodeContext& node, Builder& b) {
  const schema::Exponent& param = node.spec().exp_param();
  const double factor = ComputeLogBase(param);
  return {b.Unary(Function::kExp, ApplyScaleAndShift(b, node.GetInput(0), param.scale() * factor,
                                                     param.shift() * factor))};
}

Tops Log(NodeContext& node, Builder& b) {
  const schema::Exponent& param = node.spec().log_param();
  const Value natural_log = b.Unary(
      Function::kLog, ApplyScaleAndShift(b, node.GetInput(0), param.scale(), param.shift()));
  return {ScaleBy(b, natural_log, 1 / ComputeLogBase(param))};
}

void CheckSameShape(Value x, Value y) {
  CheckRank(y.type(), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    UnifyDims(x.dims()[axis], y.dims()[axis], "dimensions of the bottoms");
}

Tops Eltwise(NodeContext& node, Builder& b) {
  const schema::Eltwise& param = node.spec().eltwise_param();
  const bool is_sum = param.operation() == schema::Eltwise::SUM;
  const auto non_sum_kind = param.operation() == schema::Eltwise::PROD ? kMul : kMax;
  Check(param.coeff().empty() || param.coeff_size() == std::ssize(node.GetInputs()),
        "got {} values of coeff for {} bottoms", param.coeff_size(), node.input_count());
  const auto get_term = [&](int i) {
    return is_sum && !param.coeff().empty() ? ScaleBy(b, node.GetInput(i), param.coeff(i))
                                            : node.GetInput(i);
  };
  Value y = get_term(0);
  for (int i = 1; i < std::ssize(node.GetInputs()); ++i) {
    CheckSameShape(y, node.GetInput(i));
    y = b.Binary(is_sum ? kAdd : non_sum_kind, y, get_term(i));
  }
  return {y};
}

/// Returns the operand of a Scale or Bias layer: its second bottom, or else its next blob.
Value ReadOperand(NodeContext& node, Builder& b, const schema::Scale& param) {
  if (node.input_count() > 1) return node.GetInput(1);
  const Dims& dims = node.GetInput(0).dims();
  const int axis = ResolveAxis(param.axis(), node.GetInput(0).rank());
  const int64_t count = param.num_axes() == -1 ? std::ssize(dims) - axis : param.num_axes();
  Check(count >= 0 && axis + count <= std::ssize(dims),
        "num_axes {} from axis {} is invalid for rank {}", count, axis, dims.size());
  return node.ReadBlob(b, {dims.begin() + axis, dims.begin() + axis + count});
}

/// Applies `kind` to `x` and `operand`, whose dimensions match those of `x` from `first_axis` on.
Value ApplyAlongAxis(Builder& b, op::Binary::Kind kind, Value x, Value operand, int first_axis) {
  const int axis = operand.rank() == 0 ? 0 : ResolveAxis(first_axis, x.rank());
  Check(axis + operand.rank() <= x.rank(),
        "the operand {} does not match the input {} from axis {}", ToString(operand.dims()),
        ToString(x.dims()), axis);
  Dims dims(x.rank(), 1);
  for (int i = 0; i < operand.rank(); ++i) {
    UnifyDims(x.dims()[axis + i], operand.dims()[i], "dimensions of the operands");
    dims[axis + i] = operand.dims()[i];
  }
  return b.Binary(kind, x, b.Reshape(operand, dims));
}

Tops Scale(NodeContext& node, Builder& b) {
  const schema::Scale& param = node.spec().scale_param();
  const Value scale = ReadOperand(node, b, param);
  const Value y = ApplyAlongAxis(b, kMul, node.GetInput(0), scale, param.axis());
  return {param.bias_term()
              ? ApplyAlongAxis(b, kAdd, y, node.ReadBlob(b, scale.dims()), param.axis())
              : y};
}

Tops Bias(NodeContext& node, Builder& b) {
  const schema::Scale& param = node.spec().bias_param();
  return {ApplyAlongAxis(b, kAdd, node.GetInput(0), ReadOperand(node, b, param), param.axis())};
}

/// SENet's a * x + y, where a has one value per sample and channel.
Tops Axpy(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(1);
  CheckFloat(x.type(), 2);
  CheckSameShape(x, node.GetInput(2));
  Dims dims(x.rank(), 1);
  std::copy_n(x.dims().begin(), 2, dims.begin());
  return {b.Binary(kAdd, b.Binary(kMul, x, b.Reshape(node.GetInput(0), dims)), node.GetInput(2))};
}

}  // namespace

std::span<const LayerLowering> GetElementwiseLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"AbsVal", Activation<Function::kAbs>},
      {"Axpy", Axpy, 3},
      {"Bias", Bias, 1, 2},
      {"BNLL", Activation<Function::kSoftplus>},
      {"Clip", Clip},
      {"Eltwise", Eltwise, 2, LayerLowering::kUnlimited},
      {"ELU", Elu},
      {"Exp", Exp},
      {"Log", Log},
      {"Power", Power},
      {"PReLU", PRelu},
      {"ReLU", Relu},
      {"ReLU6", Relu6},
      {"Scale", Scale, 1, 2},
      {"Sigmoid", Activation<Function::kSigmoid>},
      {"Swish", Swish},
      {"TanH", Activation<Function::kTanh>},
      {"Threshold", Threshold},
  });
  return kTable;
}

}  // namespace catamount::caffe
