// These activations are mostly x * gate(x). They are matched by comparing polynomials rather than
// operator trees, so the order of the additions and multiplications does not matter.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;
using enum op::Unary::Kind;

constexpr int kMaxExpressionDepth = 6;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

std::optional<Cubic> MultiplyCubics(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

/// Returns `value` as a polynomial in `x`, if it is one.
std::optional<Cubic> MatchCubic(Value value, Value x, int depth = kMaxExpressionDepth) {
  if (value == x) return Cubic{0, 1};
  if (const std::optional<float> number = GetScalar(value)) return Cubic{*number};
  if (depth == 0 || !Is<op::Binary>(value)) return std::nullopt;
  if (match::Binary(kPow, match::Same(x), match::Number(3))(value)) return Cubic{0, 0, 0, 1};

  std::optional<Cubic> a = MatchCubic(value.input(0), x, depth - 1);
  const std::optional<Cubic> b = a ? MatchCubic(value.input(1), x, depth - 1) : std::nullopt;
  if (!a || !b) return std::nullopt;
  if (Is(value, kMul)) return MultiplyCubics(*a, *b);
  if (!Is(value, kAdd) && !Is(value, kSub)) return std::nullopt;
  for (size_t i = 0; i < b->size(); ++i) (*a)[i] += Is(value, kAdd) ? (*b)[i] : -(*b)[i];
  return a;
}

/// Whether `actual` is `factor` times `expected`, within the precision of constants in model files.
bool IsMultiple(const std::optional<Cubic>& actual, double factor, const Cubic& expected) {
  return actual && std::ranges::equal(*actual, expected, [&](double a, double b) {
           return std::abs(a - factor * b) <= 2e-6 * std::abs(factor * b);
         });
}

/// Returns the first ancestor of `value` that is not a binary operation with a scalar constant.
Value SkipScalarArithmetic(Value value) {
  for (int depth = 0; depth < kMaxExpressionDepth && Is<op::Binary>(value); ++depth) {
    if (!GetScalar(value.input(0)) && !GetScalar(value.input(1))) break;
    value = value.input(GetScalar(value.input(0)) ? 1 : 0);
  }
  return value;
}

/// An activation expressed as x * outer(core(inner(x))), where core is a nonlinear function.
struct GatePattern {
  op::Unary::Kind kind;
  Cubic inner;
  Cubic outer;
};

std::vector<GatePattern> GetGatePatterns(Value core) {
  constexpr double kSqrtHalf = std::numbers::sqrt2 / 2;
  constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (Is(core, kSigmoid)) return {{kSilu, {0, 1}, {0, 1}}};
  if (Is(core, kTanh)) return {{kGeluTanh, {0, kSlope, 0, kSlope * 0.044715}, {0.5, 0.5}}};
  if (Is(core, kErf)) {
    return {{kGelu, {0, kSqrtHalf}, {0.5, 0.5}}, {kGelu, {0, -kSqrtHalf}, {0.5, -0.5}}};
  }
  if (Is(core, kErfc)) return {{kGelu, {0, -kSqrtHalf}, {0, 0.5}}};
  const auto* clamp = core.As<op::Clamp>();
  if (clamp != nullptr && clamp->low == 0 && clamp->high > 0 && std::isfinite(clamp->high)) {
    const double high = clamp->high;
    return {{kHardSwish, {high / 2, high / 6}, {0, 1 / high}}};
  }
  return {};
}

/// Matches `gain` * `x` * `gate` as an activation of `x` times a scalar.
std::optional<Value> MatchGatedActivation(Builder& builder, double gain, Value x, Value gate) {
  const Value core = SkipScalarArithmetic(gate);
  if (!core.has_one_use()) return std::nullopt;
  for (const GatePattern& pattern : GetGatePatterns(core)) {
    const std::optional<Cubic> outer = MatchCubic(gate, core);
    if (!outer) break;
    const double factor = (*outer)[1] / pattern.outer[1];
    if (IsMultiple(outer, factor, pattern.outer) &&
        IsMultiple(MatchCubic(core.input(0), x), 1, pattern.inner)) {
      return builder.Binary(kMul, builder.Unary(pattern.kind, x), gain * factor);
    }
  }
  return std::nullopt;
}

// x * sigmoid(x) -> silu(x), and similar. A remaining scalar factor later cancels with the rest of
// the pattern, such as the 0.5 in x * (1 + erf(x / sqrt(2))) * 0.5.
std::optional<Value> FuseActivation(Builder& builder, Value value) {
  if (!Is(value, kMul)) return std::nullopt;
  for (const int side : {0, 1}) {
    const Value factor = value.input(side);
    const Value gate = value.input(1 - side);
    if (const auto found = MatchGatedActivation(builder, 1, factor, gate)) return found;
    Value x;
    float gain = 1;
    if (!match::Binary(kMul, match::Any(x), match::AnyNumber(gain))(factor)) continue;
    if (const auto found = MatchGatedActivation(builder, gain, x, gate)) return found;
  }
  return std::nullopt;
}

// relu(x) + c * relu(-x) -> prelu(x, -c)
// relu(x) + c * (x - |x|) -> prelu(x, 2 * c)
std::optional<Value> FusePRelu(Builder& builder, Value value) {
  Value x;
  Value negative_term;
  const auto scaled = [&](Value term) {
    negative_term = term;
    return IsBinaryWithConstant(term, kMul);
  };
  if (!match::Binary(kAdd, match::Relu(match::Any(x)), scaled)(value)) return std::nullopt;
  std::vector<Value> factors;
  for (; factors.size() < kMaxExpressionDepth && IsBinaryWithConstant(negative_term, kMul);
       negative_term = negative_term.input(0)) {
    factors.push_back(negative_term.input(1));
  }
  const auto same = match::Same(x);
  const bool is_mirrored = match::Relu(match::Binary(kMul, same, match::Number(-1)))(negative_term);
  if (!is_mirrored && !match::Binary(kSub, same, match::Unary(kAbs, same))(negative_term)) {
    return std::nullopt;
  }
  Value slope = builder.Scalar(is_mirrored ? -1 : 2);
  for (const Value factor : factors) slope = builder.Binary(kMul, slope, factor);
  return builder.Binary(kPRelu, x, slope);
}

}  // namespace

Rules GetActivationRules() {
  return {CATAMOUNT_RULE(kBounded, FuseActivation), CATAMOUNT_RULE(kBounded, FusePRelu)};
}

}  // namespace catamount
