#include "formats/fraction.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "base/integer.h"

namespace catamount {
namespace {

using Result = std::optional<Fraction>;
using enum op::Binary::Kind;

constexpr int64_t kMaxDenominator = 1 << 10;

Result Normalize(const Dim& numerator, int64_t denominator) {
  if (denominator < 0) return Normalize(-numerator, CheckedMul(denominator, -1));
  int64_t common = std::gcd(denominator, numerator.constant() % denominator);
  for (const Dim::Term& term : numerator.terms()) {
    common = std::gcd(common, term.coefficient % denominator);
  }
  if (denominator / common > kMaxDenominator) return std::nullopt;
  return Fraction{FloorDiv(numerator, common), denominator / common};
}

/// Whether a float represents `x` exactly. An inexact one still rounds to the same integers as `x`,
/// but multiples of it may not.
bool IsExact(const Fraction& x) {
  return std::has_single_bit(static_cast<uint64_t>(x.denominator));
}

/// a / b, rounded toward zero.
std::optional<Dim> DivideTruncating(const Dim& a, const Dim& b) {
  if (b.GetLowerBound() >= 0) return FloorDiv(Max(a, 0), b) - FloorDiv(Max(-a, 0), b);
  if (b.GetUpperBound() <= 0) return DivideTruncating(-a, -b);
  return std::nullopt;
}

/// a / b for floats.
Result DivideFloats(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  if (b.is_number()) return Normalize(a, b.number());
  const Dim scaled = FloorDiv(a * kMaxDenominator, b);
  return scaled * b == a * kMaxDenominator ? Normalize(scaled, kMaxDenominator) : std::nullopt;
}

Result ApplyBinary(op::Binary::Kind kind, const Fraction& x, const Fraction& y, DType result) {
  const bool exact = IsExact(x) && IsExact(y);
  if (!exact && (kind == kMul || kind == kDiv || kind == kMod)) return std::nullopt;
  if (!IsExact(x) && !IsExact(y)) return std::nullopt;
  const Dim a = x.numerator * y.denominator;
  const Dim b = y.numerator * x.denominator;
  const int64_t denominator = x.denominator * y.denominator;
  switch (kind) {
    case kAdd:
      return Normalize(a + b, denominator);
    case kSub:
      return Normalize(a - b, denominator);
    case kMul:
      return Normalize(x.numerator * y.numerator, denominator);
    case kDiv:
    case kMod: {
      if (kind == kDiv && IsFloat(result)) return DivideFloats(a, b);
      const std::optional<Dim> quotient = DivideTruncating(a, b);
      if (!quotient) return std::nullopt;
      return kind == kDiv ? Fraction{*quotient} : Normalize(a - *quotient * b, denominator);
    }
    case kMin:
      return Normalize(Min(a, b), denominator);
    case kMax:
      return Normalize(Max(a, b), denominator);
    case kEqual:
      return Fraction{1 - IsLess(a, b) - IsLess(b, a)};
    case kLess:
      return Fraction{IsLess(a, b)};
    case kLessEqual:
      return Fraction{1 - IsLess(b, a)};
    default:
      return std::nullopt;
  }
}

Result ApplyUnary(op::Unary::Kind kind, const Fraction& x) {
  if (kind == op::Unary::Kind::kFloor) return Fraction{x.Floor()};
  if (kind == op::Unary::Kind::kCeil) return Fraction{CeilDiv(x.numerator, x.denominator)};
  if (kind == op::Unary::Kind::kAbs) return Fraction{Max(x.numerator, -x.numerator), x.denominator};
  return std::nullopt;
}

Result ApplyBound(Result x, op::Binary::Kind kind, float bound) {
  constexpr float kUnbounded = 1e18F;
  if (!x || (kind == kMin ? bound : -bound) > kUnbounded) return x;
  const Result limit = Fraction::FromDouble(bound);
  return limit ? ApplyBinary(kind, *x, *limit, DType::kFloat32) : std::nullopt;
}

Result ApplyCast(const Fraction& x, DType to) {
  if (IsFloat(to)) return x;
  if (to == DType::kBool) return Fraction{IsLess(x.numerator, 0) + IsLess(0, x.numerator)};
  return Fraction{DivideTruncating(x.numerator, x.denominator).value_or(0)};
}

Result ApplySelect(const Dim& condition, const Fraction& x, const Fraction& y) {
  return Normalize(
      condition * x.numerator * y.denominator + (1 - condition) * y.numerator * x.denominator,
      x.denominator * y.denominator);
}

}  // namespace

std::optional<Fraction> Fraction::FromDouble(double number) {
  constexpr double kMaxExactInteger = 1 << 24;
  const double scaled = number * kMaxDenominator;
  if (std::abs(number) > kMaxExactInteger || scaled != std::floor(scaled)) return std::nullopt;
  return Normalize(static_cast<int64_t>(scaled), kMaxDenominator);
}

Dim IsLess(const Dim& a, const Dim& b) { return Min(Max(b - a, 0), 1); }

std::optional<Fraction> EvaluateFraction(const Op& op, std::span<const Fraction> operands,
                                         DType result) {
  if (result != DType::kBool && SizeOf(result) <= 2) return std::nullopt;  // A size would wrap.
  // Sizes up to 2048 are exact in float16, and ONNX Runtime does not round larger ones either.
  if (std::holds_alternative<op::RoundFloat>(op)) return operands[0];
  if (const auto* binary = std::get_if<op::Binary>(&op)) {
    return ApplyBinary(binary->kind, operands[0], operands[1], result);
  }
  if (const auto* unary = std::get_if<op::Unary>(&op)) return ApplyUnary(unary->kind, operands[0]);
  if (const auto* clamp = std::get_if<op::Clamp>(&op)) {
    return ApplyBound(ApplyBound(operands[0], kMax, clamp->low), kMin, clamp->high);
  }
  if (std::holds_alternative<op::Cast>(op)) return ApplyCast(operands[0], result);
  if (std::holds_alternative<op::Select>(op)) {
    return ApplySelect(operands[0].numerator, operands[1], operands[2]);
  }
  return std::nullopt;
}

}  // namespace catamount
