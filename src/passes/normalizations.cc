#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;
using match::Any;
using match::AnyNumber;
using match::Binary;
using match::Either;
using match::Number;
using match::Same;

/// The subpatterns of a normalization. Mean() or Centered() must be matched first: it captures the
/// tensor and the axes that the other subpatterns compare with.
struct NormalizationPatterns {
  auto Mean() {
    return [this](Value value) {
      if (!Is(value, op::Reduce::Kind::kMean)) return false;
      mean = value;
      x = value.input(0);
      return true;
    };
  }
  auto Centered() {
    return [this](Value value) {
      return Is(value, kSub) && Mean()(value.input(1)) && value.input(0) == x;
    };
  }
  auto MeanOverSameAxes(auto pattern) {
    return [this, pattern](Value value) {
      return Is(value, op::Reduce::Kind::kMean) &&
             value.As<op::Reduce>()->axes == mean.As<op::Reduce>()->axes && pattern(value.input(0));
    };
  }
  /// Matches mean(d^2) for a centered d, or mean(d^2) - mean(d)^2 for any d. TensorFlow and Keras
  /// clamp the latter at zero.
  auto Variance() {
    const auto centered = Binary(kSub, Same(x), Same(mean));
    const auto moments = [this](auto d) {
      return Binary(kSub, MeanOverSameAxes(Binary(kMul, d, d)),
                    Binary(kMul, MeanOverSameAxes(d), MeanOverSameAxes(d)));
    };
    const auto unclamped = Either(MeanOverSameAxes(Binary(kMul, centered, centered)),
                                  moments(centered), moments(Same(x)));
    return Either(unclamped, match::Relu(unclamped));
  }
  auto VariancePlusEpsilon() { return Binary(kAdd, Variance(), AnyNumber(epsilon)); }
  auto Stddev() {
    return Either(match::Unary(op::Unary::Kind::kSqrt, VariancePlusEpsilon()),
                  Binary(kPow, VariancePlusEpsilon(), Number(0.5F)));
  }
  auto InverseStddev() {
    return Either(Binary(kDiv, Number(1), Stddev()),
                  Binary(kPow, VariancePlusEpsilon(), Number(-0.5F)));
  }

  Value BuildNormalize(Builder& builder) const {
    return builder.Add(op::Normalize{mean.As<op::Reduce>()->axes, epsilon}, {x});
  }

  Value x;
  Value mean;
  float epsilon = 0;
};

// (x - mean) / sqrt(variance + epsilon) -> normalize(x)
std::optional<Value> FuseNormalize(Builder& builder, Value value) {
  NormalizationPatterns s;
  const auto pattern =
      Either(Binary(kDiv, s.Centered(), s.Stddev()), Binary(kMul, s.Centered(), s.InverseStddev()));
  if (!pattern(value)) return std::nullopt;
  return s.BuildNormalize(builder);
}

// (x - mean) * (scale / sqrt(variance + epsilon)) -> normalize(x) * scale
std::optional<Value> FuseScaledNormalize(Builder& builder, Value value) {
  NormalizationPatterns s;
  Value scale;
  if (!Binary(kMul, s.Centered(), Binary(kMul, s.InverseStddev(), Any(scale)))(value)) {
    return std::nullopt;
  }
  return builder.Binary(kMul, s.BuildNormalize(builder), scale);
}

// x * k + (shift - mean * k), with k = scale / sqrt(variance + epsilon), as TensorFlow exports it
//   -> normalize(x) * scale + shift
std::optional<Value> FuseDistributedNormalize(Builder& builder, Value value) {
  NormalizationPatterns s;
  Value k;
  Value shift;
  const auto negated_mean = Binary(kMul, s.Mean(), Number(-1));
  const auto offset = Either(Binary(kSub, Any(shift), Binary(kMul, s.Mean(), Any(k))),
                             Binary(kAdd, Any(shift), Binary(kMul, negated_mean, Any(k))));
  if (!Binary(kAdd, offset, Binary(kMul, Same(s.x), Same(k)))(value)) return std::nullopt;
  if (s.InverseStddev()(k)) return builder.Binary(kAdd, s.BuildNormalize(builder), shift);
  Value scale;
  if (!Binary(kMul, s.InverseStddev(), Any(scale))(k)) return std::nullopt;
  return builder.Binary(kAdd, builder.Binary(kMul, s.BuildNormalize(builder), scale), shift);
}

// s - log(sum(exp(s))), where s = x - max(x) along the same axis -> log_softmax(x)
std::optional<Value> FuseLogSoftmax(Builder& builder, Value value) {
  Value x;
  Value maximum;
  Value sum;
  const auto shifted = Binary(kSub, Any(x), Any(maximum));
  if (!Binary(kSub, shifted, match::Unary(op::Unary::Kind::kLog, Any(sum)))(value)) {
    return std::nullopt;
  }
  if (!Is(maximum, op::Reduce::Kind::kMax) || !Is(sum, op::Reduce::Kind::kSum)) return std::nullopt;
  const Axes& axes = sum.As<op::Reduce>()->axes;
  const bool matches = maximum.input(0) == x && axes.size() == 1 &&
                       maximum.As<op::Reduce>()->axes == axes &&
                       match::Unary(op::Unary::Kind::kExp, Same(value.input(0)))(sum.input(0));
  if (!matches) return std::nullopt;
  return builder.Add(op::Softmax{axes[0], true}, {x});
}

}  // namespace

Rules GetNormalizationRules() {
  return {CATAMOUNT_RULE(kBounded, FuseNormalize), CATAMOUNT_RULE(kBounded, FuseScaledNormalize),
          CATAMOUNT_RULE(kBounded, FuseDistributedNormalize),
          CATAMOUNT_RULE(kBounded, FuseLogSoftmax)};
}

}  // namespace catamount
