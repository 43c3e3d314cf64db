// Normalization layers for channels-first formats.
#pragma once

#include "graph/builder.h"

namespace catamount::layers {

/// x * scale + shift, with per-channel `scale` and `shift`.
struct Affine {
  Value scale;
  Value shift;
};

/// Folds inference-mode batch normalization into one affine transform, in any layout.
Affine FoldBatchNorm(Builder& b, const Affine& learned, Value mean, Value variance, float epsilon);
Value ApplyAffine(Builder& b, const Affine& affine, Value x);

Value Lrn(Builder& b, const op::Lrn& lrn, Value x);

/// x / sqrt(sum(x^2) + epsilon), with the sum over `axes`.
Value NormalizeL2(Builder& b, Value x, const Axes& axes, float epsilon);

}  // namespace catamount::layers
