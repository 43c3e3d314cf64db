// Elementwise reduction of rows: the kernel for pooling, resizing, padding and most reductions.
#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

enum class Reduction : uint8_t { kSum, kMax, kMin };

/// Returns the result of reducing no elements.
constexpr float GetIdentity(Reduction reduction) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (reduction == Reduction::kSum) return 0;
  return reduction == Reduction::kMax ? -kInfinity : kInfinity;
}

/// An input row: its offset in elements from the `in` pointer, and its weight in a sum.
struct Tap {
  int64_t offset;
  float weight;
};

/// Converts a sum to a mean: each term is multiplied by `weight`, and the sum divided by `divisor`.
struct MeanScaling {
  /// For `count` terms. Dividing is slower, but keeps the mean of small integers exact.
  static MeanScaling ForCount(int64_t count, bool divides) {
    const auto size = static_cast<float>(count);
    return divides ? MeanScaling{1, size} : MeanScaling{1 / size, 1};
  }

  float weight = 1;
  float divisor = 1;
};

/// For each i in [0, outputs), with rows of `length` elements:
///
///     out + i * out_step = reduce over t < tap_count of (in + i * in_step)[taps[i * tap_step + t]]
///
/// kMax and kMin ignore NaN.
struct ReduceRowsArgs {
  Reduction reduction;
  const void* in;
  int64_t in_step;
  const Tap* taps;
  int64_t tap_step;
  int64_t tap_count;
  void* out;
  int64_t out_step;
  int64_t outputs;
  int64_t length;
  float divisor = 1;  ///< For kSum.
};

extern const Kernel<void(const ReduceRowsArgs&)> kReduceRows;

/// The same for uint8, with kMax only.
extern const Kernel<void(const ReduceRowsArgs&)> kReduceRowsUint8;

/// Returns the reduction of `count` contiguous floats.
extern const Kernel<float(Reduction, const float* values, int64_t count)> kReduceContiguous;

}  // namespace catamount::cpu
