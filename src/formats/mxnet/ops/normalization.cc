// Normalization and softmax.
#include "formats/layers/normalization.h"

#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Returns x * scale + shift, where both have one element per index along `axis`.
Value ApplyAffine(Builder& b, Value x, int axis, const layers::Affine& affine) {
  using enum op::Binary::Kind;
  Dims dims(x.rank(), 1);
  dims[axis] = x.dims()[axis];
  const Value scaled = b.Binary(kMul, x, b.Reshape(affine.scale, dims));
  return b.Binary(kAdd, scaled, b.Reshape(affine.shift, dims));
}

/// Returns input `i`, which must have one element for each of `count` channels.
Value GetChannelVector(NodeContext& node, size_t i, const Dim& count) {
  const Value vector = node.GetInput(i);
  Check(vector.rank() == 1 && (!count.is_number() || vector.dims()[0] == count),
        "the weights '{}' are {}, but the input has {} channels", vector.node().name(),
        ToString(vector.dims()), count);
  return vector;
}

/// Applies `normalize` to `x`, then scales and shifts it along `axis` by inputs 1 and 2.
Value NormalizeWithAffine(NodeContext& node, Builder& b, Value x, const op::Normalize& normalize,
                          int axis) {
  node.IgnoreAttribute("output_mean_var");
  CheckAxis(axis, x.type());
  const Dim& count = x.dims()[axis];
  return ApplyAffine(b, b.Add(normalize, {x}), axis,
                     {GetChannelVector(node, 1, count), GetChannelVector(node, 2, count)});
}

}  // namespace

BatchNormParams ReadBatchNorm(Attributes& attributes) {
  attributes.IgnoreAttributes({"momentum", "use_global_stats", "output_mean_var", "key", "ndev",
                               "min_calib_range", "max_calib_range"});
  return {attributes.GetInt("axis", 1), attributes.GetDouble("eps", 1e-3F),
          attributes.GetBool("fix_gamma", true)};
}

Value BatchNorm(NodeContext& node, Builder& b) {
  return BuildBatchNorm(node, b, ReadBatchNorm(node));
}

Value BuildBatchNorm(NodeContext& node, Builder& b, const BatchNormParams& params) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(params.axis, x.rank());
  const auto vector = [&](size_t i) { return GetChannelVector(node, i, x.dims()[axis]); };
  const layers::Affine learned{params.fix_gamma ? b.Scalar(1) : vector(1), vector(2)};
  const auto epsilon = static_cast<float>(params.epsilon);
  return ApplyAffine(b, x, axis, layers::FoldBatchNorm(b, learned, vector(3), vector(4), epsilon));
}

Value InstanceNorm(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 3);
  return NormalizeWithAffine(node, b, x, {MakeAxisRange(2, x.rank()), node.GetFloat("eps", 1e-3F)},
                             1);
}

Value LayerNorm(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", -1), x.rank());
  return NormalizeWithAffine(node, b, x, {{axis}, node.GetFloat("eps", 1e-5F)}, axis);
}

Value GroupNorm(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const int64_t groups = node.GetInt("num_groups", 1);
  Check(groups >= 1, "num_groups must be at least 1, but is {}", groups);
  const Value grouped = layers::Reshape(b, x, {x.dims()[0], groups, -1});
  const op::Normalize normalize{{2}, node.GetFloat("eps", 1e-5F)};
  // MXNet 1 has one scale and shift per group, and MXNet 2 one per channel.
  if (node.GetInput(1).dims() == Dims{groups}) {
    return b.Reshape(NormalizeWithAffine(node, b, grouped, normalize, 1), x.dims());
  }
  node.IgnoreAttribute("output_mean_var");
  return ApplyAffine(b, b.Reshape(b.Add(normalize, {grouped}), x.dims()), 1,
                     {node.GetInput(1), node.GetInput(2)});
}

Value L2Normalization(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const auto axes = node.GetEnum<Axes>("mode", {{"instance", MakeAxisRange(1, x.rank())},
                                                {"channel", {1}},
                                                {"spatial", MakeAxisRange(2, x.rank())}});
  return layers::NormalizeL2(b, x, axes, node.GetFloat("eps", 1e-10F));
}

Value Lrn(NodeContext& node, Builder& b) {
  const op::Lrn lrn{node.GetAttribute<int64_t>("nsize"), node.GetFloat("alpha", 1e-4F),
                    node.GetFloat("beta", 0.75F), node.GetFloat("knorm", 2)};
  return layers::Lrn(b, lrn, node.GetInput(0));
}

Value Softmax(NodeContext& node, Builder& b, bool log) {
  Check(!node.GetBool("use_length"), "use_length is not supported");
  Check(IsFloat(node.GetType("dtype").dtype), "dtype must be a floating-point type");
  const Value x = ScaleBy(b, node.GetInput(0), 1 / node.GetDouble("temperature", 1));
  return b.Add(op::Softmax{ResolveAxis(node.GetInt("axis", -1), x.rank()), log}, {x});
}

Value SoftmaxActivation(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const bool by_channel = node.GetEnum<bool>("mode", {{"instance", false}, {"channel", true}});
  return b.Add(op::Softmax{by_channel ? 1 : x.rank() - 1}, {x});
}

Value SoftmaxOutput(NodeContext& node, Builder& b) {
  node.IgnoreAttributes(
      {"grad_scale", "ignore_label", "use_ignore", "normalization", "out_grad", "smooth_alpha"});
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const bool by_last_axis = node.GetBool("preserve_shape");
  if (node.GetBool("multi_output")) return b.Add(op::Softmax{1}, {x});
  if (by_last_axis) return b.Add(op::Softmax{x.rank() - 1}, {x});
  return b.Reshape(b.Add(op::Softmax{1}, {layers::Flatten(b, x, 1)}), x.dims());
}

}  // namespace catamount::mxnet::lower
