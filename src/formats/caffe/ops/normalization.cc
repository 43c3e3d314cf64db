// Normalization, softmax and reduction layers.
#include "formats/layers/normalization.h"

#include <array>

#include "base/check.h"
#include "formats/caffe/node_context.h"
#include "formats/layers/windows.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

using enum op::Binary::Kind;

/// Caffe's BatchNorm has no scale or shift. Blobs 0 and 1 are weighted sums of the means and
/// variances, and blob 2 is the total weight.
Tops BatchNorm(NodeContext& node, Builder& b) {
  const schema::BatchNorm& param = node.spec().batch_norm_param();
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const Value means = node.ReadBlob(b, {x.dims()[1]});
  const Value variances = node.ReadBlob(b, {x.dims()[1]});
  const float weight = node.ReadTensor({1}).values<float>()[0];
  if (!param.use_global_stats()) {
    Axes axes = MakeAxisRange(1, x.rank());
    axes[0] = 0;
    return {b.Add(op::Normalize{axes, param.eps()}, {x})};
  }
  const float factor = weight == 0 ? 0 : 1 / weight;
  const layers::Affine affine =
      layers::FoldBatchNorm(b, {b.Scalar(1), b.Scalar(0)}, ScaleBy(b, means, factor),
                            ScaleBy(b, variances, factor), param.eps());
  return {layers::ApplyAffine(b, affine, x)};
}

Tops Lrn(NodeContext& node, Builder& b) {
  const schema::Lrn& param = node.spec().lrn_param();
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  const int64_t size = param.local_size();
  Check(size % 2 == 1, "local_size must be odd, but is {}", size);
  if (param.norm_region() == schema::Lrn::ACROSS_CHANNELS) {
    return {layers::Lrn(b, {size, param.alpha(), param.beta(), param.k()}, x)};
  }
  // For WITHIN_CHANNEL, Caffe ignores k and uses 1.
  const op::Window window(2, {size, 1, 1, size / 2, size / 2});
  const Value mean_square =
      layers::Pool(b, {op::Pool::Kind::kPaddedMean, window}, b.Binary(kMul, x, x));
  const Value base = b.Binary(kAdd, ScaleBy(b, mean_square, param.alpha()), 1);
  return {b.Binary(kMul, x, b.Binary(kPow, base, -param.beta()))};
}

/// Unlike op::Normalize, MVN adds eps to the standard deviation instead of the variance.
Tops Mvn(NodeContext& node, Builder& b) {
  const schema::Mvn& param = node.spec().mvn_param();
  const Value x = node.GetInput(0);
  const op::Reduce mean{op::Reduce::Kind::kMean,
                        MakeAxisRange(param.across_channels() ? 1 : 2, x.rank())};
  const Value centered = b.Binary(kSub, x, b.Add(mean, {x}));
  if (!param.normalize_variance()) return {centered};
  const Value deviation =
      b.Unary(op::Unary::Kind::kSqrt, b.Add(mean, {b.Binary(kMul, centered, centered)}));
  return {b.Binary(kDiv, centered, b.Binary(kAdd, deviation, param.eps()))};
}

/// SSD's L2 normalization, multiplied by a learned scale.
Tops Normalize(NodeContext& node, Builder& b) {
  const schema::Normalize& param = node.spec().norm_param();
  const Value x = node.GetInput(0);
  CheckFloat(x.type(), 2);
  const Value scale = node.ReadBlob(b, {param.channel_shared() ? 1 : x.dims()[1]});
  const Axes axes = MakeAxisRange(1, param.across_spatial() ? x.rank() : 2);
  return {
      b.Binary(kMul, layers::NormalizeL2(b, x, axes, param.eps()), ReshapePerChannel(b, scale, x))};
}

Tops Softmax(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return {b.Add(op::Softmax{ResolveAxis(node.spec().softmax_param().axis(), x.rank())}, {x})};
}

Tops Reduction(NodeContext& node, Builder& b) {
  const schema::Reduction& param = node.spec().reduction_param();
  Value x = node.GetInput(0);
  const Axes axes = MakeAxisRange(ResolveAxis(param.axis(), x.rank()), x.rank());
  if (param.operation() == schema::Reduction::ASUM) x = b.Unary(op::Unary::Kind::kAbs, x);
  if (param.operation() == schema::Reduction::SUMSQ) x = b.Binary(kMul, x, x);
  const bool is_mean = param.operation() == schema::Reduction::MEAN;
  const op::Reduce reduce{is_mean ? op::Reduce::Kind::kMean : op::Reduce::Kind::kSum, axes};
  return {ScaleBy(b, DropAxes(b, b.Add(reduce, {x}), axes), param.coeff())};
}

}  // namespace

std::span<const LayerLowering> GetNormalizationLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"BatchNorm", BatchNorm},
      {"LRN", Lrn},
      {"MVN", Mvn},
      {"Normalize", Normalize},
      {"Reduction", Reduction},
      {"Softmax", Softmax},
  });
  return kTable;
}

}  // namespace catamount::caffe
