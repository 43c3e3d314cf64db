#include <algorithm>

#include "graph/reference_loops.h"
#include "graph/values.h"
#include "passes/match.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

constexpr int kMaxIndexDepth = 8;

// gather(x, one index) -> reshape(slice(x))
std::optional<Value> ReplaceGatherWithSlice(Builder& builder, Value value) {
  if (!Is<op::Gather>(value) || !Is<op::Constant>(value.input(1))) return std::nullopt;
  const Tensor indices = LoadConstant(value.input(1));
  if (indices.size() != 1) return std::nullopt;
  const int axis = value.As<op::Gather>()->axis;
  const int64_t index = indices.values<int64_t>()[0];
  const Dim start = index < 0 ? value.input(0).dims()[axis] + index : index;
  return builder.Reshape(builder.Slice(value.input(0), axis, start, 1), value.dims());
}

std::optional<Dims> MatchStrides(const Tensor& indices) {
  const auto values = indices.values<int64_t>();
  if (values.empty()) return std::nullopt;
  Shape strides = GetBroadcastStrides(indices.shape());
  for (int64_t& stride : strides) stride = values[stride];
  const auto is_small = [](int64_t stride) { return stride >= 0 && stride < (1 << 24); };
  bool matches = std::ranges::all_of(strides, is_small);
  if (!matches) return std::nullopt;
  ForEachElement(indices.shape(), std::array{strides},
                 [&](int64_t i, auto offsets) { matches = matches && values[i] == offsets[0]; });
  return matches ? std::optional(ToDims(strides)) : std::nullopt;
}

/// Returns the strides for which indices[p] == ComputeOffset(p, strides) at every position p.
std::optional<Dims> MatchStrides(Value indices, int depth = kMaxIndexDepth) {
  if (Is<op::Iota>(indices)) return Dims{1};
  if (const auto* constant = indices.As<op::Constant>()) return MatchStrides(constant->Load());
  if (depth == 0 || !Is<op::Reshape, op::Binary>(indices)) return std::nullopt;
  const Value x = indices.input(0);
  const std::optional<Dims> first = MatchStrides(x, depth - 1);
  if (!first) return std::nullopt;

  Dims strides(indices.rank(), 0);
  // Adds an operand's strides. Returns false if one of its axes is split or broadcast.
  const auto add_strides = [&](Value operand, const Dims& operand_strides, const Dim& factor) {
    for (int axis = 0; axis < operand.rank(); ++axis) {
      if (operand.dims()[axis] == 1) continue;
      const std::optional<int> result_axis =
          Is<op::Reshape>(indices) ? GetAxisAfterReshape(operand.dims(), axis, indices.dims())
                                   : axis;
      if (!result_axis || indices.dims()[*result_axis] != operand.dims()[axis]) return false;
      strides[*result_axis] = strides[*result_axis] + operand_strides[axis] * factor;
    }
    return true;
  };
  bool matches = false;
  if (Is<op::Reshape>(indices)) {
    matches = add_strides(x, *first, 1);
  } else if (Is(indices, kAdd)) {
    const std::optional<Dims> second = MatchStrides(indices.input(1), depth - 1);
    matches = second && add_strides(x, *first, 1) && add_strides(indices.input(1), *second, 1);
  } else if (IsBinaryWithConstant(indices, kMul) && GetVaryingAxis(indices.input(1)) == kNoAxis) {
    matches = add_strides(x, *first, LoadConstant(indices.input(1)).values<int64_t>()[0]);
  }
  return matches ? std::optional(strides) : std::nullopt;
}

// gather(x, [0, 1, 2, ...]) -> reshape(x), which is how PyTorch exports as_strided
std::optional<Value> ReplaceGatherWithReshape(Builder& builder, Value value) {
  if (!Is<op::Gather>(value)) return std::nullopt;
  const Value indices = value.input(1);
  const Dim& length = value.input(0).dims()[value.As<op::Gather>()->axis];
  const std::optional<Dims> strides =
      ComputeProduct(indices.dims()) == length ? MatchStrides(indices) : std::nullopt;
  if (!strides) return std::nullopt;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    const Dim contiguous_stride = ComputeProduct(std::span(indices.dims()).subspan(axis + 1));
    if (indices.dims()[axis] != 1 && (*strides)[axis] != contiguous_stride) return std::nullopt;
  }
  return builder.Reshape(value.input(0), value.dims());
}

}  // namespace

Rules GetGatherRules() {
  return {CATAMOUNT_RULE(kExact, ReplaceGatherWithSlice),
          CATAMOUNT_RULE(kExact, ReplaceGatherWithReshape)};
}

}  // namespace catamount
