#include "formats/layers/normalization.h"

#include "formats/lowering.h"

namespace catamount::layers {

using enum op::Binary::Kind;

Affine FoldBatchNorm(Builder& b, const Affine& learned, Value mean, Value variance, float epsilon) {
  const Value deviation = b.Unary(op::Unary::Kind::kSqrt, b.Binary(kAdd, variance, epsilon));
  const Value scale = b.Binary(kDiv, learned.scale, deviation);
  return {scale, b.Binary(kSub, learned.shift, b.Binary(kMul, mean, scale))};
}

Value ApplyAffine(Builder& b, const Affine& affine, Value x) {
  const Value scaled = b.Binary(kMul, x, ReshapePerChannel(b, affine.scale, x));
  return b.Binary(kAdd, scaled, ReshapePerChannel(b, affine.shift, x));
}

Value Lrn(Builder& b, const op::Lrn& lrn, Value x) {
  return b.ToChannelsFirst(b.Add(lrn, {b.ToChannelsLast(x)}));
}

Value NormalizeL2(Builder& b, Value x, const Axes& axes, float epsilon) {
  const Value sum = b.Add(op::Reduce{op::Reduce::Kind::kSum, axes}, {b.Binary(kMul, x, x)});
  return b.Binary(kDiv, x, b.Unary(op::Unary::Kind::kSqrt, b.Binary(kAdd, sum, epsilon)));
}

}  // namespace catamount::layers
