// Activation functions as lookup tables that a kernel applies in registers.
#pragma once

#include <array>
#include <cstdint>

#include "graph/ops/unary.h"

namespace catamount::cpu {

/// Approximates max(x, 0) - |x| * h(|x|), where h decays to zero, with a polynomial for h on each
/// of 16 intervals. The error is about 1e-6 * |x|.
///
/// The interval of t is four bits of the float t * slope + offset. The top four mantissa bits give
/// uniform intervals. Including exponent bits gives intervals that widen with t.
struct PiecewisePolynomial {
  static constexpr int kIntervals = 16;
  static constexpr int kTerms = 5;

  /// Indexed by the power of t and the interval, so that one permute looks up all lanes.
  alignas(kIntervals * sizeof(float)) std::array<std::array<float, kIntervals>, kTerms> terms{};
  float slope = 1;
  float offset = 1;
  uint32_t shift = 0;   ///< The position of the lowest of the four bits.
  float max_input = 0;  ///< The start of the last interval, in which h is zero.
};

/// Returns the table for `kind`, or null if it has none or `lanes` differs from kIntervals.
const PiecewisePolynomial* FindActivation(op::Unary::Kind kind, int lanes);

}  // namespace catamount::cpu
