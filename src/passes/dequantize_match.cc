#include "passes/dequantize_match.h"

#include <algorithm>

#include "passes/match.h"

namespace catamount {

std::optional<DequantizeMatch> DequantizeMatch::Match(Value value) {
  constexpr size_t kMaxViews = 16;  // Keeps the work linear.
  std::vector<Value> views;
  for (; Is<op::Reshape, op::Transpose, op::Slice>(value); value = value.input(0)) {
    if (views.size() == kMaxViews) return std::nullopt;
    views.insert(views.begin(), value);
  }
  if (!Is<op::Dequantize>(value) || SizeOf(value.input(0).dtype()) != 1) return std::nullopt;
  std::optional<int> axis = GetQuantizationAxis(value);
  for (const Value view : views) {
    if (axis) axis = GetAxisAfterView(view, *axis);
  }
  if (!axis) return std::nullopt;
  return DequantizeMatch{value, std::move(views), *axis};
}

bool DequantizeMatch::HasConstantParameters() const {
  return Is<op::Constant>(scale()) && Is<op::Constant>(zero_point());
}

bool DequantizeMatch::HasSameParameters(Value other, std::optional<int> other_axis) const {
  const auto are_equal = [&](size_t operand) {
    const auto* own_parameter = dequantized.input(operand).As<op::Constant>();
    const auto* other_parameter = other.input(operand).As<op::Constant>();
    return own_parameter != nullptr && other_parameter != nullptr &&
           std::ranges::equal(own_parameter->Load().values<float>(),
                              other_parameter->Load().values<float>());
  };
  // Within these bounds, both 1 / scale and 255 * scale are normal floats.
  const auto is_valid_scale = [](float value) { return value > 1e-30F && value < 1e30F; };
  return other_axis == axis && AllElementsSatisfy(scale(), is_valid_scale) && are_equal(1) &&
         are_equal(2);
}

Value DequantizeMatch::ApplyViews(Builder& builder, Value x) const {
  for (const Value view : views) x = RebuildWithInput(builder, view, x);
  return x;
}

std::optional<int> GetQuantizationAxis(Value value) {
  const std::optional<int> scale = GetVaryingAxis(value.input(1));
  const std::optional<int> zero_point = GetVaryingAxis(value.input(2));
  if (scale == kNoAxis) return zero_point;
  return zero_point == kNoAxis || zero_point == scale ? scale : std::nullopt;
}

bool IsQuantizedConstant(Value value) {
  const std::optional<DequantizeMatch> match = DequantizeMatch::Match(value);
  return match && Is<op::Constant>(match->source()) && match->HasConstantParameters();
}

}  // namespace catamount
