// Normalization operators and softmax.
#include "formats/layers/normalization.h"

#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

namespace {

float ReadEpsilon(NodeContext& node) {
  node.IgnoreAttribute("stash_type");  // Statistics are always computed in float32 or wider.
  return node.GetFloat("epsilon", 1e-5F);
}

Value Normalize(NodeContext& node, Builder& b, Value x, Axes axes) {
  return b.Add(op::Normalize{std::move(axes), ReadEpsilon(node)}, {x});
}

/// Reads the per-channel scale and bias.
layers::Affine ReadAffine(NodeContext& node) { return {node.GetInput(1), node.GetInput(2)}; }

/// Returns the mean and variance over `axes`, which are kept with length 1.
std::pair<Value, Value> ComputeMoments(Builder& b, Value x, const Axes& axes) {
  const op::Reduce average{op::Reduce::Kind::kMean, axes};
  const Value mean = b.Add(average, {x});
  const Value deviation = b.Binary(kSub, x, mean);
  return {mean, b.Add(average, {b.Binary(kMul, deviation, deviation)})};
}

/// Returns the axes from the attribute `axis` to the last.
Axes ReadTrailingAxes(NodeContext& node, int rank) {
  return MakeAxisRange(ResolveAxis(node.GetInt("axis", -1), rank), rank);
}

}  // namespace

Value BatchNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  node.IgnoreAttribute("momentum");
  // If false, the operands' shapes imply the axes.
  const bool spatial = node.GetBool("spatial", true);
  if (node.opset() < 14 ? node.output_count() > 1 : node.GetBool("training_mode")) {
    Axes axes = MakeAxisRange(1, spatial ? x.rank() : 2);
    axes[0] = 0;
    const double momentum = node.GetFloat("momentum", 0.9F);
    const auto update = [&](size_t output, Value current) {
      const Value old = ScaleBy(b, node.GetInput(output + 2), momentum);
      node.SetOutput(output,
                     b.Binary(kAdd, old, ScaleBy(b, b.Reshape(current, old.dims()), 1 - momentum)));
    };
    const auto [mean, variance] = ComputeMoments(b, x, axes);
    update(1, mean);
    update(2, variance);
    return layers::ApplyAffine(b, ReadAffine(node), Normalize(node, b, x, axes));
  }
  return layers::ApplyAffine(b,
                             layers::FoldBatchNorm(b, ReadAffine(node), node.GetInput(3),
                                                   node.GetInput(4), ReadEpsilon(node)),
                             x);
}

Value InstanceNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 3);
  return layers::ApplyAffine(b, ReadAffine(node),
                             Normalize(node, b, x, MakeAxisRange(2, x.rank())));
}

Value GroupNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const auto groups = node.GetAttribute<int64_t>("num_groups");
  const Dim elements = ComputeProduct(std::span(x.dims()).subspan(2));
  const Value grouped =
      b.Reshape(x, {x.dims()[0], groups, FloorDiv(x.dims()[1], groups) * elements});
  const Value y = Normalize(node, b, grouped, {2});
  // Before opset 21, scale and bias are per group.
  if (node.opset() < 21 && node.GetInput(1).dims() == Dims{groups}) {
    return b.Reshape(layers::ApplyAffine(b, ReadAffine(node), y), x.dims());
  }
  return layers::ApplyAffine(b, ReadAffine(node), b.Reshape(y, x.dims()));
}

Value LayerNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Axes axes = ReadTrailingAxes(node, x.rank());
  if (node.output_count() > 1) {
    const auto [mean, variance] = ComputeMoments(b, x, axes);
    const Value stddev = b.Unary(Function::kSqrt, b.Binary(kAdd, variance, ReadEpsilon(node)));
    node.SetOutput(1, mean);
    node.SetOutput(2, b.Binary(kDiv, b.Scalar(1), stddev));
  }
  const Value y = b.Binary(kMul, Normalize(node, b, x, axes), node.GetInput(1));
  return node.HasInput(2) ? b.Binary(kAdd, y, node.GetInput(2)) : y;
}

Value RMSNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const op::Reduce mean{op::Reduce::Kind::kMean, ReadTrailingAxes(node, x.rank())};
  const Value mean_square = b.Binary(kAdd, b.Add(mean, {b.Binary(kMul, x, x)}), ReadEpsilon(node));
  return b.Binary(kMul, b.Binary(kDiv, x, b.Unary(Function::kSqrt, mean_square)), node.GetInput(1));
}

Value LpNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int64_t p = node.GetInt("p", 2);
  Check(p == 1 || p == 2, "p must be 1 or 2, but is {}", p);
  const op::Reduce sum{op::Reduce::Kind::kSum, {ResolveAxis(node.GetInt("axis", -1), x.rank())}};
  const Value norm = p == 1 ? b.Add(sum, {b.Unary(Function::kAbs, x)})
                            : b.Unary(Function::kSqrt, b.Add(sum, {b.Binary(kMul, x, x)}));
  // A zero vector stays zero.
  const Value is_zero = b.Binary(kEqual, norm, 0);
  return b.Binary(kDiv, x, b.Select(is_zero, b.Scalar(1), norm));
}

Value MeanVarianceNormalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Axes axes = SortAxes(ResolveAxes(ToDims(node.GetInts("axes", {0, 2, 3})), x.rank()));
  const auto [mean, variance] =
      ComputeMoments(b, x, axes.empty() ? MakeAxisRange(0, x.rank()) : axes);
  const Value stddev =
      b.Binary(kAdd, b.Unary(Function::kSqrt, variance), node.GetFloat("epsilon", 1e-9F));
  return b.Binary(kDiv, b.Binary(kSub, x, mean), stddev);
}

Value Lrn(NodeContext& node, Builder& b) {
  const op::Lrn lrn{node.GetAttribute<int64_t>("size"), node.GetFloat("alpha", 1e-4F),
                    node.GetFloat("beta", 0.75F), node.GetFloat("bias", 1)};
  return layers::Lrn(b, lrn, node.GetInput(0));
}

Value Softmax(NodeContext& node, Builder& b, bool log) {
  const int64_t axis = node.GetInt("axis", node.opset() < 13 ? 1 : -1);
  return BuildSoftmax(b, node.GetInput(0), axis, node.opset(), log);
}

Value BuildSoftmax(Builder& b, Value x, int64_t signed_axis, int64_t opset, bool log) {
  const int axis = ResolveAxis(signed_axis, x.rank());
  // Before opset 13, softmax is over all axes from `axis` on, flattened.
  const Dim length = ComputeProduct(std::span(x.dims()).subspan(axis));
  if (opset >= 13 || length == x.dims()[axis]) return b.Add(op::Softmax{axis, log}, {x});
  Dims merged(x.dims().begin(), x.dims().begin() + axis);
  merged.push_back(length);
  return b.Reshape(b.Add(op::Softmax{axis, log}, {b.Reshape(x, merged)}), x.dims());
}

}  // namespace catamount::onnx::lower
