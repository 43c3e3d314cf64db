#include "backends/cpu/kernels/piecewise_polynomial.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace catamount::cpu {
namespace {

using Polynomial = std::array<double, PiecewisePolynomial::kTerms>;

/// Returns the Lagrange polynomial that interpolates `h` at the Chebyshev nodes of [begin, end].
Polynomial Interpolate(double (*h)(double), double begin, double end) {
  const auto get_node = [&](int i) {
    return std::lerp(
        begin, end, (1 + std::cos(std::numbers::pi * (i + 0.5) / PiecewisePolynomial::kTerms)) / 2);
  };
  Polynomial sum{};
  for (int i = 0; i < PiecewisePolynomial::kTerms; ++i) {
    Polynomial basis{h(get_node(i))};
    for (int j = 0; j < PiecewisePolynomial::kTerms; ++j) {
      for (int power = PiecewisePolynomial::kTerms - 1; power >= 0 && j != i; --power) {
        const double lower = power > 0 ? basis[power - 1] : 0;
        basis[power] = (lower - basis[power] * get_node(j)) / (get_node(i) - get_node(j));
      }
    }
    std::ranges::transform(sum, basis, sum.begin(), std::plus());
  }
  return sum;
}

/// Returns `intervals` with its coefficients. Its offset must be the start of an interval.
PiecewisePolynomial FitTail(double (*h)(double), const PiecewisePolynomial& intervals) {
  PiecewisePolynomial table = intervals;
  const uint32_t first = std::bit_cast<uint32_t>(table.offset) >> table.shift;
  const uint32_t last = first + PiecewisePolynomial::kIntervals - 1;
  const auto get_start = [&](uint32_t interval) {
    return (std::bit_cast<float>(interval << table.shift) - table.offset) / table.slope;
  };
  table.max_input = get_start(last);
  for (uint32_t interval = first; interval < last; ++interval) {
    const Polynomial polynomial = Interpolate(h, get_start(interval), get_start(interval + 1));
    for (int power = 0; power < PiecewisePolynomial::kTerms; ++power) {
      table.terms[power][interval % PiecewisePolynomial::kIntervals] =
          static_cast<float>(polynomial[power]);
    }
  }
  return table;
}

double SiluTail(double t) { return 1 / (1 + std::exp(t)); }
double HardSwishTail(double t) { return std::max(0.5 - t / 6, 0.0); }
double GeluTail(double t) { return std::erfc(t / std::numbers::sqrt2) / 2; }
double GeluTanhTail(double t) {
  return SiluTail(std::sqrt(8 / std::numbers::pi) * (t + 0.044715 * t * t * t));
}

}  // namespace

const PiecewisePolynomial* FindActivation(op::Unary::Kind kind, int lanes) {
  // The intervals extend to where the tail is negligible or, for hard-swish, has its kink.
  constexpr uint32_t kUniform = 19;
  constexpr uint32_t kWidening = 21;
  static const PiecewisePolynomial silu = FitTail(SiluTail, {.offset = 1.25F, .shift = kWidening});
  static const PiecewisePolynomial hard_swish =
      FitTail(HardSwishTail, {.slope = 0.25F, .shift = kUniform});
  static const PiecewisePolynomial gelu = FitTail(GeluTail, {.slope = 0.15625F, .shift = kUniform});
  static const PiecewisePolynomial gelu_tanh =
      FitTail(GeluTanhTail, {.slope = 0.171875F, .shift = kUniform});
  if (lanes != PiecewisePolynomial::kIntervals) return nullptr;
  switch (kind) {
    case op::Unary::Kind::kSilu:
      return &silu;
    case op::Unary::Kind::kHardSwish:
      return &hard_swish;
    case op::Unary::Kind::kGelu:
      return &gelu;
    case op::Unary::Kind::kGeluTanh:
      return &gelu_tanh;
    default:
      return nullptr;
  }
}

}  // namespace catamount::cpu
