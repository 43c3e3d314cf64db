#include "passes/match.h"

#include <algorithm>

#include "graph/reshape_blocks.h"

namespace catamount {

bool IsCommutative(op::Binary::Kind kind) {
  using enum op::Binary::Kind;
  return kind == kAdd || kind == kMul || kind == kMin || kind == kMax || kind == kEqual;
}

std::optional<float> GetScalar(Value value) {
  const bool is_float_constant = Is<op::Constant>(value) && value.dtype() == DType::kFloat32;
  if (!is_float_constant || ComputeProduct(value.dims()) != 1) return std::nullopt;
  return LoadConstant(value).values<float>()[0];
}

bool AllElementsSatisfy(Value value, bool (*predicate)(float)) {
  return Is<op::Constant>(value) && value.dtype() == DType::kFloat32 &&
         std::ranges::all_of(LoadConstant(value).values<float>(), predicate);
}

bool IsBinaryWithConstant(Value value, op::Binary::Kind kind) {
  return Is(value, kind) && Is<op::Constant>(value.input(1)) &&
         value.input(0).dims() == value.dims();
}

bool IsPadded(const op::Window& window) {
  return std::ranges::any_of(
      window, [](const op::WindowAxis& axis) { return axis.before != 0 || axis.after != 0; });
}

bool AlwaysOverlapsInput(const op::Window& window) {
  return std::ranges::all_of(window, [](const op::WindowAxis& axis) {
    const auto size = static_cast<double>(axis.dilation == 1 ? axis.size : 1);
    return axis.before.GetUpperBound() < size && axis.after.GetUpperBound() < size;
  });
}

std::optional<int> GetVaryingAxis(Value value) {
  const Axes axes = GetNonUnitAxes(value.dims());
  if (axes.size() > 1) return std::nullopt;
  return axes.empty() ? kNoAxis : axes[0];
}

std::optional<int> GetAxisAfterReshape(const Dims& from, int axis, const Dims& to) {
  if (axis == kNoAxis) return kNoAxis;
  const Dim inner = ComputeProduct(std::span(from).subspan(axis + 1));
  Dim trailing_size = 1;
  for (int other = static_cast<int>(to.size()) - 1; other >= 0; --other) {
    if (trailing_size == inner && to[other] == from[axis]) return other;
    trailing_size = trailing_size * to[other];
  }
  return std::nullopt;
}

std::optional<int> GetAxisAfterView(Value view, int axis) {
  if (Is<op::Reshape>(view)) return GetAxisAfterReshape(view.input(0).dims(), axis, view.dims());
  if (const auto* transpose = view.As<op::Transpose>()) {
    return axis == kNoAxis ? axis : transpose->GetInverse().order[axis];
  }
  const auto* slice = view.As<op::Slice>();
  return slice != nullptr && slice->axis != axis ? std::optional(axis) : std::nullopt;
}

Value ReshapeAlongAxis(Builder& builder, Value x, int axis, int rank) {
  Dims dims(rank, 1);
  if (axis != kNoAxis) dims[axis] = ComputeProduct(x.dims());
  return builder.Reshape(x, dims);
}

Value RebuildWithInput(Builder& builder, Value value, Value x) {
  std::vector<Value> operands = value.node().inputs();
  operands[0] = x;
  return builder.Add(value.node().op(), operands);
}

}  // namespace catamount
