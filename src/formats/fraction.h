// Arithmetic on symbolic scalars.
#pragma once

#include <optional>
#include <span>

#include "graph/op.h"

namespace catamount {

/// A scalar that a model computes from its own dimensions. Only a float has a denominator other
/// than 1, and a bool is 0 or 1.
struct Fraction {
  Dim numerator;
  int64_t denominator = 1;

  /// Converts `number` if it has few enough bits that float32 arithmetic with a size is exact. 0.75
  /// does; 0.7 does not, because floor(0.7 * size) depends on a rounding that no Dim reproduces.
  static std::optional<Fraction> FromDouble(double number);

  Dim Floor() const { return FloorDiv(numerator, denominator); }
};

/// Returns 1 if a < b, else 0. The result is a constant if the symbols' bounds decide it.
Dim IsLess(const Dim& a, const Dim& b);

/// Applies the elementwise `op`, whose output type is `result`. Returns nullopt unless a fraction
/// is guaranteed to equal the output.
std::optional<Fraction> EvaluateFraction(const Op& op, std::span<const Fraction> operands,
                                         DType result);

}  // namespace catamount
