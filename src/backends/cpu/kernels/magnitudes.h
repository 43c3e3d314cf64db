// Reductions over the magnitudes of floats.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

/// A matrix with contiguous rows, and a weight for each index of the reduced axis.
struct MagnitudeSumArgs {
  const float* in;
  int64_t stride;
  int64_t rows;
  int64_t columns;
  const float* weights;
  float* out;
};

/// out[row] = sum over columns of |in[row][column]| * weights[column]
extern const Kernel<void(const MagnitudeSumArgs&)> kSumRowMagnitudes;
/// out[column] = sum over rows of |in[row][column]| * weights[row]
extern const Kernel<void(const MagnitudeSumArgs&)> kSumColumnMagnitudes;

/// Whether none of `count` floats is NaN or infinite.
extern const Kernel<bool(const float* values, int64_t count)> kAreAllFinite;

}  // namespace catamount::cpu
