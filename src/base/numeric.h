// Random tensors and error metrics, for verification and benchmarks.
#pragma once

#include <cstdint>

#include "catamount/tensor.h"

namespace catamount {

/// Returns seeded random values. Floats are uniform with mean 0 and standard deviation `stddev`,
/// 8-bit integers cover their whole range, and other types are 0 or 1 (a valid index or mask).
Tensor MakeRandomTensor(DType dtype, Shape shape, uint64_t seed, float stddev = 1);

/// Returns rms(actual - expected) / rms(expected) over the finite elements. Returns infinity if the
/// types or shapes differ, or if a NaN or infinity in one tensor has no match in the other.
double ComputeRelativeError(const Tensor& actual, const Tensor& expected);

}  // namespace catamount
