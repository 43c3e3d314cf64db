// Elementary functions. Each is accurate to a few parts in 1e7 of the larger of its result and its
// argument, saturates correctly for huge arguments, and propagates NaN.

// Highway includes this once for each target.
#if defined(CATAMOUNT_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CATAMOUNT_MATH_INL_H_
#undef CATAMOUNT_MATH_INL_H_
#else
#define CATAMOUNT_MATH_INL_H_
#endif

#include <numbers>

#include "backends/cpu/kernels/piecewise_polynomial.h"
#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {

/// c[0] + x * (c[1] + x * (...))
template <class... Rest>
HWY_INLINE Vec EvaluatePolynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(EvaluatePolynomial(x, rest...), x, Splat(first));
  }
}

/// Represents 2^x as power * (1 + remainder), where `power` is a power of two.
struct Exponential {
  Vec power;
  Vec remainder;

  HWY_INLINE Vec Evaluate() const { return hn::MulAdd(power, remainder, power); }
};

/// Valid for x from -127, where `power` is 0, to 128, where it is infinite.
HWY_INLINE Exponential Exp2(Vec x) {
  // Adding this rounds x to an integer, and leaves its biased exponent in the lowest bits.
  const Vec shifter = Splat(0x1.8p23F + 127);
  const Vec shifted = x + shifter;
  const Vec fraction = x - (shifted - shifter);
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted);
  // A minimax fit on [-1/2, 1/2], so the first coefficient is only close to ln 2.
  constexpr float kSlope = 0.693146978F;  // NOLINT(modernize-use-std-numbers)
  return {hn::BitCast(Floats(), hn::ShiftLeft<23>(bits)),
          fraction * EvaluatePolynomial(fraction, kSlope, 0.24022242F, 0.0555073376F,
                                        0.00967151657F, 0.00132647369F)};
}

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

/// 2^x for x <= 0.
HWY_INLINE Vec Exp2OfNegative(Vec x) { return Exp2(ClampMin(x, Splat(-127))).Evaluate(); }

HWY_INLINE Vec ExpOfNegative(Vec x) { return Exp2OfNegative(x * Splat(kLog2E)); }

HWY_INLINE Vec Exp(Vec x) {
  // Squaring e^(x/2) underflows to zero and overflows to infinity where e^x does.
  const Vec root = Exp2(Clamp(x * Splat(kLog2E / 2), Splat(-127), Splat(127))).Evaluate();
  return root * root;
}

/// x / (1 + 2^exponent)
HWY_INLINE Vec Logistic(Vec x, Vec exponent) {
  const Exponential e = Exp2(Clamp(exponent, Splat(-127), Splat(128)));
  return x / hn::MulAdd(e.power, e.remainder + Splat(1), Splat(1));
}

HWY_INLINE Vec Sigmoid(Vec x) { return Logistic(Splat(1), x * Splat(-kLog2E)); }

HWY_INLINE Vec Silu(Vec x) { return Logistic(x, x * Splat(-kLog2E)); }

HWY_INLINE Vec GeluTanh(Vec x) {
  constexpr float kLinear = -2 * 0.797884561F * kLog2E;
  return Logistic(x, x * EvaluatePolynomial(x * x, kLinear, kLinear * 0.044715F));
}

HWY_INLINE Vec Tanh(Vec x) {
  const Exponential e = Exp2(Clamp(x * Splat(2 * kLog2E), Splat(-30), Splat(30)));
  const Vec exp_minus_one = hn::MulAdd(e.power, e.remainder, e.power - Splat(1));
  return exp_minus_one / (exp_minus_one + Splat(2));
}

/// max(x, 0) - |x| * P(N(0, 1) > |x|), with a fit to the base-2 logarithm of that probability.
HWY_INLINE Vec Gelu(Vec x) {
  // The fit is on [0, 6]. Beyond that it keeps decreasing, to -87 at the clamp.
  const Vec magnitude = ClampMax(hn::Abs(x), Splat(10.9F));
  const Vec exponent =
      EvaluatePolynomial(magnitude, -1.0F, -1.15113764F, -0.458952867F, -0.0531938119F,
                         0.00795932059F, -0.000739066091F, 3.05022054e-5F);
  return hn::NegMulAdd(magnitude, Exp2(exponent).Evaluate(), ClampMin(x, Splat(0)));
}

HWY_INLINE Vec HardSwish(Vec x) {
  return x * Clamp(hn::MulAdd(x, Splat(1.0F / 6), Splat(0.5F)), Splat(0), Splat(1));
}

HWY_INLINE Vec Softplus(Vec x) {
  // log(1 + t) = 2 * atanh(t / (2 + t)), whose series is short for t <= 1.
  const Vec t = ExpOfNegative(hn::Neg(hn::Abs(x)));
  const Vec s = t / (t + Splat(2));
  const Vec series =
      EvaluatePolynomial(s * s, 2.0F, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9, 2.0F / 11, 2.0F / 13);
  return hn::MulAdd(s, series, ClampMin(x, Splat(0)));
}

/// Applies `activation`, unless it is null. `for_each(body)` must call `body` on each vector.
template <class ForEach>
HWY_INLINE void ApplyActivation([[maybe_unused]] const PiecewisePolynomial* activation,
                                [[maybe_unused]] const ForEach& for_each) {
#if HWY_TARGET == HWY_AVX3
  if (activation == nullptr) return;
  for_each([&](Vec& x) CATAMOUNT_INLINE {
    constexpr int kMinMagnitude = 0b1010;
    const Vec t{_mm512_range_ps(x.raw, Splat(activation->max_input).raw, kMinMagnitude)};
    const hn::RebindToUnsigned<Floats> words;
    const auto interval =
        hn::BitCast(words, hn::MulAdd(t, Splat(activation->slope), Splat(activation->offset))) >>
        hn::Set(words, activation->shift);
    const auto load_coefficient = [&](int power) CATAMOUNT_INLINE {
      return Vec{_mm512_permutexvar_ps(interval.raw,
                                       FullVector::Load(activation->terms[power].data()).raw)};
    };
    Vec h = load_coefficient(PiecewisePolynomial::kTerms - 1);
    Unroll<PiecewisePolynomial::kTerms - 1>([&](auto i) CATAMOUNT_INLINE {
      h = hn::MulAdd(h, t, load_coefficient(PiecewisePolynomial::kTerms - 2 - i));
    });
    x = hn::NegMulAdd(t, h, ClampMin(x, Splat(0)));
  });
#endif
}

template <size_t kCount>
HWY_INLINE void ApplyActivation(const PiecewisePolynomial* activation,
                                std::array<Vec, kCount>& vectors) {
  ApplyActivation(activation, [&](const auto& body) CATAMOUNT_INLINE {
    Unroll<kCount>([&](auto i) CATAMOUNT_INLINE { body(vectors[i]); });
  });
}

}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
