// Predicates, builders and pattern matchers shared by the rules.
#pragma once

#include <optional>

#include "graph/builder.h"
#include "graph/values.h"

namespace catamount {

bool IsCommutative(op::Binary::Kind kind);

/// Returns the value of a float32 constant that has one element.
std::optional<float> GetScalar(Value value);

/// Whether `value` is a float32 constant whose elements all satisfy `predicate`.
bool AllElementsSatisfy(Value value, bool (*predicate)(float));

/// Whether `value` is a Binary of `kind` with a constant right operand, and has the shape of its
/// left operand.
bool IsBinaryWithConstant(Value value, op::Binary::Kind kind);

/// Whether `window` may read padding.
bool IsPadded(const op::Window& window);

/// Whether every position of `window` covers at least one input element.
bool AlwaysOverlapsInput(const op::Window& window);

/// The varying axis of a scalar, or of per-tensor parameters.
inline constexpr int kNoAxis = -1;

/// Returns the only axis whose length is not 1, kNoAxis if there is none, or nullopt for several.
std::optional<int> GetVaryingAxis(Value value);

/// Returns the axis of `to` that corresponds to `axis` of `from`, if the reshape preserves it.
std::optional<int> GetAxisAfterReshape(const Dims& from, int axis, const Dims& to);

/// Returns the axis of `view` that corresponds to `axis` of its operand, if `view` is a Reshape,
/// Transpose or Slice that preserves that axis.
std::optional<int> GetAxisAfterView(Value view, int axis);

/// Reshapes `x`, which varies along at most one axis, to `rank` axes with its elements along
/// `axis`.
Value ReshapeAlongAxis(Builder& builder, Value x, int axis, int rank);

/// Builds a copy of the producer of `value`, with `x` as its first operand.
Value RebuildWithInput(Builder& builder, Value value, Value x);

/// A pattern is a predicate on a Value. Subpatterns are evaluated from left to right.
namespace match {

/// Matches any value, and captures it in `found`.
inline auto Any(Value& found) {
  return [&found](Value value) {
    found = value;
    return true;
  };
}

/// Matches the value that an earlier subpattern captured in `found`.
inline auto Same(const Value& found) {
  return [&found](Value value) { return value == found; };
}

inline auto Number(float number) {
  return [number](Value value) { return GetScalar(value) == number; };
}

/// Matches a scalar float32 constant, and captures it in `found`.
inline auto AnyNumber(float& found) {
  return [&found](Value value) {
    const std::optional<float> number = GetScalar(value);
    if (number) found = *number;
    return number.has_value();
  };
}

template <class... Patterns>
auto Either(Patterns... patterns) {
  return [=](Value value) { return (patterns(value) || ...); };
}

template <class Pattern>
auto Unary(op::Unary::Kind kind, Pattern x) {
  return [=](Value value) { return Is(value, kind) && x(value.input(0)); };
}

template <class Pattern>
auto Relu(Pattern x) {
  return [=](Value value) {
    const auto* clamp = value.As<op::Clamp>();
    return clamp != nullptr && clamp->low == 0 && clamp->high == op::Clamp{}.high &&
           x(value.input(0));
  };
}

/// Tries both operand orders if `kind` is commutative.
template <class Left, class Right>
auto Binary(op::Binary::Kind kind, Left a, Right b) {
  return [=](Value value) {
    if (!Is(value, kind)) return false;
    return (a(value.input(0)) && b(value.input(1))) ||
           (IsCommutative(kind) && a(value.input(1)) && b(value.input(0)));
  };
}

}  // namespace match
}  // namespace catamount
