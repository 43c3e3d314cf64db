// Kernels that reduce along a row and then update it.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/isa.h"
#include "graph/ops/lrn.h"

namespace catamount::cpu {

/// `out` may alias `in`, except for kLrn.
struct RowwiseArgs {
  const float* in;
  int64_t in_stride;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t length;
};

/// Computes softmax(scale * row) for scale > 0, or its logarithm.
extern const Kernel<void(const RowwiseArgs&, float scale, bool log)> kSoftmax;

/// Softmax without the normalization: the caller multiplies each row by its entry of `factors`,
/// which is written in whole vectors.
extern const Kernel<void(const RowwiseArgs&, float scale, float* factors)> kUnscaledSoftmax;

extern const Kernel<void(const RowwiseArgs&, float epsilon)> kNormalize;

/// `scratch` holds length + size floats.
extern const Kernel<void(const RowwiseArgs&, const op::Lrn&, float* scratch)> kLrn;

}  // namespace catamount::cpu
