#include "formats/half_types.h"

#include "graph/values.h"

namespace catamount {
namespace {

Value RoundToHalf(Builder& builder, Value x, StoredType::Half half) {
  using enum op::RoundFloat::Format;
  if (half == StoredType::Half::kNo) return x;
  return builder.Add(op::RoundFloat{half == StoredType::Half::kFloat16 ? kFloat16 : kBfloat16},
                     {x});
}

}  // namespace

StoredType HalfTypes::GetType(Value value) const {
  const auto found = types_.find(value);
  return {value.dtype(), found == types_.end() ? StoredType::Half::kNo : found->second};
}

void HalfTypes::SetType(Value value, StoredType::Half half) {
  if (value.dtype() == DType::kFloat32) types_[value] = half;
}

void HalfTypes::PropagateType(std::span<const std::optional<Value>> operands, Value result) {
  if (types_.contains(result)) return;
  for (const std::optional<Value>& operand : operands) {
    const auto found = operand ? types_.find(*operand) : types_.end();
    if (found != types_.end()) return SetType(result, found->second);
  }
}

Value HalfTypes::AddCast(Builder& builder, Value x, StoredType type) {
  const StoredType from = GetType(x);
  if (from.half != StoredType::Half::kNo) {
    if (from.half == type.half) return x;
    // A constant is rounded already, and is copied so that the copy can have another type.
    x = Is<op::Constant>(x) ? builder.Add(x.node().op()) : RoundToHalf(builder, x, from.half);
  }
  const Value result = RoundToHalf(builder, builder.Cast(x, type.dtype), type.half);
  SetType(result, type.half);
  return result;
}

}  // namespace catamount
