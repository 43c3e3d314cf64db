#include "passes/transposes.h"

#include <algorithm>

#include "graph/values.h"
#include "passes/rules.h"

namespace catamount {
namespace {

/// Limits the nodes that a rule inspects, which keeps the work linear.
constexpr size_t kMaxLookaheadNodes = 48;

/// Whether transposing a tensor of `dims` by `order` moves no data.
bool IsNoOpTranspose(Axes order, const Dims& dims) {
  std::erase_if(order, [&](int axis) { return dims[axis] == 1; });
  return std::ranges::is_sorted(order);
}

bool IsLayoutAgnostic(Value value) {
  return Is<op::Unary, op::Clamp, op::Binary, op::Select, op::Cast, op::RoundFloat, op::Concat,
            op::Slice, op::Pad, op::Resize, op::Reduce, op::ArgReduce, op::Softmax, op::Normalize,
            op::Broadcast, op::Quantize, op::Dequantize>(value);
}

/// Returns the layout-agnostic `op` with its axes remapped to run before `transpose`.
Op RemapAxes(const op::Transpose& transpose, Op op) {
  const auto remap = [&]<class O>(O& typed) {
    if constexpr (requires { typed.axis; }) typed.axis = transpose.order[typed.axis];
    if constexpr (requires { typed.axes; }) {
      for (int& axis : typed.axes) axis = transpose.order[axis];
      std::ranges::sort(typed.axes);
    }
    if constexpr (std::is_same_v<O, op::Broadcast>)
      typed.dims = transpose.GetInverse().Apply(typed.dims);
    if constexpr (std::is_same_v<O, op::Pad>) {
      typed.before = transpose.GetInverse().Apply(typed.before);
      typed.after = transpose.GetInverse().Apply(typed.after);
    }
  };
  std::visit(remap, op);
  return op;
}

/// Returns `value` transposed by `transpose`, if that needs no data movement at run time.
std::optional<Value> TransposeWithoutCopy(Builder& builder, Value value, op::Transpose transpose) {
  if (const auto* inner = value.As<op::Transpose>()) {
    transpose.order = transpose.Apply(inner->order);
    value = value.input(0);
  }
  if (IsNoOpTranspose(transpose.order, value.dims())) {
    return builder.Reshape(value, transpose.Apply(value.dims()));
  }
  if (Is<op::Constant>(value)) return builder.Transpose(value, transpose.order);
  return std::nullopt;
}

/// Whether `value` is a costly transpose that can be sunk through all of its users.
bool IsRemovableTranspose(Value value) {
  const auto is_layout_flexible = [](const Node* user) {
    return IsLayoutAgnostic(user->result()) || Is<op::Transpose, op::Reshape>(user->result());
  };
  const std::vector<const Node*>& users = value.node().users();
  return IsCostlyTranspose(value) && users.size() <= kMaxLookaheadNodes &&
         std::ranges::all_of(users, is_layout_flexible);
}

/// Whether `value` is a softmax or normalization over only the last axis, its fastest layout. One
/// that is immediately reshaped does not count: its last axis merely flattens several others.
bool IsLastAxisReduction(Value value) {
  if (value.has_one_use() && Is<op::Reshape>(value.node().users()[0]->result())) return false;
  const int last = value.rank() - 1;
  return (Is<op::Softmax>(value) && value.As<op::Softmax>()->axis == last) ||
         (Is<op::Normalize>(value) && value.As<op::Normalize>()->axes == Axes{last});
}

// f(transpose(a), transpose(b), c) -> transpose(f(a, b, c'))
std::optional<Value> SinkTranspose(Builder& builder, Value value) {
  if (!IsLayoutAgnostic(value)) return std::nullopt;
  std::vector<Value> operands = value.node().inputs();
  auto first = std::ranges::find_if(operands, IsCostlyTranspose);
  if (first == operands.end()) first = std::ranges::find_if(operands, Is<op::Transpose>);
  if (first == operands.end()) return std::nullopt;

  const op::Transpose& transpose = *first->As<op::Transpose>();
  const op::Transpose inverse = transpose.GetInverse();
  const bool splits_rows = IsLastAxisReduction(value) && transpose.order.back() != value.rank() - 1;
  const bool is_profitable =
      (!splits_rows && std::ranges::any_of(operands, IsRemovableTranspose)) ||
      IsNoOpTranspose(inverse.order, value.dims()) || WouldCancelDownstream(transpose.order, value);
  if (!is_profitable) return std::nullopt;
  for (Value& operand : operands) {
    const std::optional<Value> source = TransposeWithoutCopy(builder, operand, inverse);
    if (!source) return std::nullopt;
    operand = *source;
  }
  return builder.Add(transpose, {builder.Add(RemapAxes(transpose, value.node().op()), operands)});
}

}  // namespace

bool IsCostlyTranspose(Value value) {
  return Is<op::Transpose>(value) &&
         !IsNoOpTranspose(value.As<op::Transpose>()->order, value.input(0).dims());
}

bool WouldCancelDownstream(const Axes& order, Value value) {
  const op::Transpose inverse = op::Transpose{order}.GetInverse();
  std::vector queue = {value};
  for (size_t visited = 0; visited < queue.size();) {
    const Value current = queue[visited++];
    const std::vector<const Node*>& users = current.node().users();
    for (const Node* user : std::span(users).first(std::min(users.size(), kMaxLookaheadNodes))) {
      if (const auto* next = user->As<op::Transpose>()) {
        if (IsNoOpTranspose(next->Apply(order), inverse.Apply(current.dims()))) return true;
      } else if (IsLayoutAgnostic(user->result()) && queue.size() < kMaxLookaheadNodes) {
        queue.push_back(user->result());
      }
    }
  }
  return false;
}

Rules GetTransposeRules() { return {CATAMOUNT_RULE(kExact, SinkTranspose)}; }

}  // namespace catamount
