// Bias addition and normalization.
#include "formats/layers/normalization.h"

#include "base/integer.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/data_format.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {

using enum op::Binary::Kind;

Value BiasAdd(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return b.Binary(kAdd, x, DataFormat(node).BroadcastPerChannel(b, node.GetInput(1), x));
}

Value FusedBatchNorm(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("exponential_avg_factor");  // It only affects unsupported outputs.
  const DataFormat format(node);
  Value x = node.GetInput(0);
  CheckFloat(x.type(), 4);
  const float epsilon = node.GetFloat("epsilon", 1e-4F);
  layers::Affine affine = {node.GetInput(1), node.GetInput(2)};
  if (node.GetBool("is_training", true)) {
    // Keras 2 implements layer normalization this way, with one "channel" per row.
    Axes axes = MakeAxisRange(0, x.rank());
    std::erase_if(axes, [&](int axis) {
      return axis == format.GetChannelAxis(x.rank()) || x.dims()[axis] == 1;
    });
    x = b.Add(op::Normalize{axes, epsilon}, {x});
  } else {
    affine = layers::FoldBatchNorm(b, affine, node.GetInput(3), node.GetInput(4), epsilon);
  }
  const auto along_channels = [&](Value values) {
    // A vector of ones or zeros with a dynamic length is not a constant, but its element is.
    if (values.As<op::Broadcast>() != nullptr) values = values.input(0);
    return format.BroadcastPerChannel(b, values, x);
  };
  const Value scaled = b.Binary(kMul, x, along_channels(affine.scale));
  return b.Binary(kAdd, scaled, along_channels(affine.shift));
}

Value Lrn(NodeContext& node, Builder& b) {
  const int64_t size = CheckedAdd(CheckedMul(node.GetInt("depth_radius", 5), 2), 1);
  // TensorFlow's alpha multiplies the sum of squares, and op::Lrn's their mean.
  const float alpha = node.GetFloat("alpha", 1) * static_cast<float>(size);
  return b.Add(op::Lrn{size, alpha, node.GetFloat("beta", 0.5F), node.GetFloat("bias", 1)},
               {node.GetInput(0)});
}

}  // namespace catamount::tensorflow::lower
