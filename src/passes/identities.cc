#include <algorithm>
#include <limits>

#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// Whether `value`, which has the type of its first operand, equals that operand.
bool IsIdentity(Value value) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (Is(value, kAdd)) return AllElementsSatisfy(value.input(1), [](float c) { return c == 0; });
  if (Is(value, kMul) || Is(value, kPow)) {
    return AllElementsSatisfy(value.input(1), [](float c) { return c == 1; });
  }
  if (const auto* clamp = value.As<op::Clamp>()) {
    return clamp->low == -kInfinity && clamp->high == kInfinity;
  }
  if (const auto* transpose = value.As<op::Transpose>()) {
    return std::ranges::is_sorted(transpose->order);
  }
  if (const auto* slice = value.As<op::Slice>()) return slice->start == 0 && slice->step == 1;
  if (const auto* pad = value.As<op::Pad>()) return pad->before == Dims(value.rank(), 0);
  if (const auto* resize = value.As<op::Resize>()) {
    return (resize->scale == 0 || resize->scale == 1) &&
           resize->coordinates != op::Resize::Coordinates::kTfHalfPixel;
  }
  if (const auto* reduce = value.As<op::Reduce>()) {
    return reduce->kind == op::Reduce::Kind::kSum || reduce->kind == op::Reduce::Kind::kMean;
  }
  return Is<op::Cast, op::Reshape, op::Broadcast, op::Concat>(value);
}

// x * 1 -> x, and similar
std::optional<Value> EliminateIdentity(Builder& /*builder*/, Value value) {
  if (value.node().inputs().empty() || value.input(0).type() != value.type()) return std::nullopt;
  if (!IsIdentity(value)) return std::nullopt;
  return value.input(0);
}

// reshape(reshape(x)) -> reshape(x)
std::optional<Value> MergeReshapes(Builder& builder, Value value) {
  if (!Is<op::Reshape>(value) || !Is<op::Reshape>(value.input(0))) return std::nullopt;
  return builder.Reshape(value.input(0).input(0), value.dims());
}

// transpose(transpose(x)) -> transpose(x)
std::optional<Value> MergeTransposes(Builder& builder, Value value) {
  if (!Is<op::Transpose>(value) || !Is<op::Transpose>(value.input(0))) return std::nullopt;
  const Value inner = value.input(0);
  return builder.Transpose(inner.input(0),
                           value.As<op::Transpose>()->Apply(inner.As<op::Transpose>()->order));
}

// clamp(clamp(x)) -> clamp(x)
std::optional<Value> MergeClamps(Builder& builder, Value value) {
  if (!Is<op::Clamp>(value) || !Is<op::Clamp>(value.input(0))) return std::nullopt;
  const op::Clamp& outer = *value.As<op::Clamp>();
  const op::Clamp& inner = *value.input(0).As<op::Clamp>();
  const bool are_valid_ranges = outer.low <= outer.high && inner.low <= inner.high;
  if (!are_valid_ranges) return std::nullopt;
  return builder.Add(op::Clamp{std::clamp(inner.low, outer.low, outer.high),
                               std::clamp(inner.high, outer.low, outer.high)},
                     {value.input(0).input(0)});
}

// broadcast(a) + b -> a + b, if the result has the same shape
std::optional<Value> EliminateBroadcast(Builder& builder, Value value) {
  if (!Is<op::Binary, op::Select>(value)) return std::nullopt;
  for (size_t i = 0; i < value.node().inputs().size(); ++i) {
    if (!Is<op::Broadcast>(value.input(i))) continue;
    std::vector<Value> operands = value.node().inputs();
    operands[i] = operands[i].input(0);
    const Value direct = builder.Add(value.node().op(), operands);
    if (direct.dims() == value.dims()) return direct;
  }
  return std::nullopt;
}

// concat(a, empty, b) -> concat(a, b)
std::optional<Value> EliminateEmptyConcatOperands(Builder& builder, Value value) {
  const auto* concat = value.As<op::Concat>();
  if (concat == nullptr) return std::nullopt;
  std::vector<Value> operands = value.node().inputs();
  const auto is_empty = [&](Value operand) { return operand.dims()[concat->axis] == 0; };
  if (std::erase_if(operands, is_empty) == 0 || operands.empty()) return std::nullopt;
  return builder.Add(*concat, operands);
}

}  // namespace

Rules GetIdentityRules() {
  return {CATAMOUNT_RULE(kExact, EliminateIdentity),
          CATAMOUNT_RULE(kExact, MergeReshapes),
          CATAMOUNT_RULE(kExact, MergeTransposes),
          CATAMOUNT_RULE(kExact, MergeClamps),
          CATAMOUNT_RULE(kExact, EliminateBroadcast),
          CATAMOUNT_RULE(kExact, EliminateEmptyConcatOperands)};
}

}  // namespace catamount
