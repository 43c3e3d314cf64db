#include <algorithm>
#include <numeric>

#include "graph/reshape_blocks.h"
#include "passes/dequantize_match.h"
#include "passes/match.h"
#include "passes/rules.h"
#include "passes/transposes.h"

namespace catamount {
namespace {

// reshape(transpose(x)) -> transpose(reshape(x))
//
// If the reshape merges axes that are not adjacent in x, as a channel shuffle does, a transpose
// that makes them adjacent remains before it.
std::optional<Value> SinkTransposePastReshape(Builder& builder, Value value) {
  if (!Is<op::Reshape>(value) || !Is<op::Transpose>(value.input(0))) return std::nullopt;
  const Value transposed = value.input(0);
  const Value x = transposed.input(0);
  const Axes& order = transposed.As<op::Transpose>()->order;
  if (!IsCostlyTranspose(transposed)) return builder.Reshape(x, value.dims());
  if (ComputeProduct(x.dims()) == 0 || ComputeProduct(value.dims()) == 1) return std::nullopt;

  std::vector<ReshapeBlock> blocks = FindReshapeBlocks(transposed.dims(), value.dims());
  for (ReshapeBlock& block : blocks) {
    for (int& axis : block.from) axis = order[axis];
  }
  std::ranges::sort(blocks, {},
                    [](const ReshapeBlock& block) { return std::ranges::min(block.from); });
  ReshapeBlock all;
  for (const ReshapeBlock& block : blocks) {
    all.from.insert(all.from.end(), block.from.begin(), block.from.end());
    all.to.insert(all.to.end(), block.to.begin(), block.to.end());
  }
  const op::Transpose inverse{MakePartialPermutation(all.to, value.rank())};
  const Axes sunk_order = inverse.GetInverse().order;
  const bool needs_input_transpose = !std::ranges::is_sorted(all.from);
  if (needs_input_transpose &&
      (std::ranges::is_sorted(sunk_order) || !WouldCancelDownstream(sunk_order, value))) {
    return std::nullopt;
  }
  const Value gathered = builder.Transpose(x, MakePartialPermutation(all.from, x.rank()));
  return builder.Transpose(builder.Reshape(gathered, inverse.Apply(value.dims())), sunk_order);
}

/// Returns the last axis from which the rest of `dims` spans a multiple of `count` elements.
std::optional<int> FindTrailingAxes(const Dims& dims, const Dim& count) {
  for (int axis = static_cast<int>(dims.size()) - 1; axis >= 0 && count != 0; --axis) {
    const Dim trailing_size = ComputeProduct(std::span(dims).subspan(axis));
    if (FloorDiv(trailing_size, count) * count == trailing_size) return axis;
  }
  return std::nullopt;
}

/// Returns t if the first operand of `value` is reshape(t) and t is a Transpose.
std::optional<Value> MatchReshapedTranspose(Value value) {
  const Value flat = value.input(0);
  if (!Is<op::Reshape>(flat) || !Is<op::Transpose>(flat.input(0))) return std::nullopt;
  return flat.input(0);
}

// dense(flatten(transpose(x)), w) -> dense(flatten(x), w with its columns reordered)
std::optional<Value> FoldTransposeIntoDense(Builder& builder, Value value) {
  if (!Is<op::Dense, op::IntegerDense>(value) || !Is<op::Constant>(value.input(1)))
    return std::nullopt;
  const std::optional<Value> transposed = MatchReshapedTranspose(value);
  if (!transposed) return std::nullopt;
  const Value weights = value.input(1);
  const std::optional<int> first = FindTrailingAxes(transposed->dims(), weights.dims()[1]);
  if (!first) return std::nullopt;

  const op::Transpose inverse = transposed->As<op::Transpose>()->GetInverse();
  Dims dims = {weights.dims()[0]};
  Axes order = {0};
  for (int axis = 0; axis < transposed->rank(); ++axis) {
    if (axis >= *first) {
      dims.push_back(transposed->dims()[axis]);
      order.push_back(inverse.order[axis] - *first + 1);
    } else if (inverse.order[axis] != axis) {
      return std::nullopt;
    }
  }
  if (ComputeProduct(dims) != ComputeProduct(weights.dims())) return std::nullopt;
  const auto reorder = [&](Value& rows, const Dim& count) {
    dims[0] = count;
    rows = builder.Reshape(builder.Transpose(builder.Reshape(rows, dims), order), rows.dims());
  };
  std::vector<Value> operands = value.node().inputs();
  operands[0] = builder.Reshape(transposed->input(0), value.input(0).dims());
  reorder(operands[1], weights.dims()[0]);
  if (Is<op::IntegerDense>(value)) reorder(operands.back(), 1);  // The zero points.
  return builder.Add(value.node().op(), operands);
}

// normalize([n, groups, c / groups * h * w]) -> normalize([n, groups, c / groups, h, w])
//
// Group normalization needlessly merges axes that are not adjacent in a channels-last tensor.
std::optional<Value> UnflattenNormalize(Builder& builder, Value value) {
  const auto* normalize = value.As<op::Normalize>();
  if (normalize == nullptr || normalize->axes != Axes{value.rank() - 1}) return std::nullopt;
  const std::optional<Value> x = MatchReshapedTranspose(value);
  if (!x || !value.has_one_use()) return std::nullopt;
  const Value restored = value.node().users()[0]->result();
  if (!Is<op::Reshape>(restored) || restored.dims() != x->dims()) return std::nullopt;
  const Dim& count = value.dims().back();
  const std::optional<int> split = FindTrailingAxes(x->dims(), count);
  if (!split || *split == x->rank() - 1) return std::nullopt;

  Dims dims = x->dims();
  const Dim groups = FloorDiv(ComputeProduct(std::span(dims).subspan(*split)), count);
  const Dim group_size = FloorDiv(dims[*split], groups);
  if (groups * group_size != dims[*split]) return std::nullopt;
  dims[*split] = group_size;
  dims.insert(dims.begin() + *split, groups);
  Axes axes(x->rank() - *split);
  std::iota(axes.begin(), axes.end(), *split + 1);
  const Value split_x = builder.Reshape(*x, dims);
  return builder.Reshape(builder.Add(op::Normalize{axes, normalize->epsilon}, {split_x}),
                         value.dims());
}

// f(reshape(x), c) -> reshape(f(x, c')), so that f can be fused with the producer of x
std::optional<Value> SinkReshape(Builder& builder, Value value) {
  if (!Is<op::Unary, op::Clamp, op::Binary, op::RoundFloat, op::Quantize>(value))
    return std::nullopt;
  const Value reshaped = value.input(0);
  if (!Is<op::Reshape>(reshaped) || !reshaped.has_one_use()) return std::nullopt;
  const Value x = reshaped.input(0);
  std::vector operands = {x};
  if (const auto* binary = value.As<op::Binary>()) {
    if (!IsBinaryWithConstant(value, binary->kind)) return std::nullopt;
    std::optional<int> axis = GetVaryingAxis(value.input(1));
    if (axis) axis = GetAxisAfterReshape(value.dims(), *axis, x.dims());
    if (!axis) return std::nullopt;
    operands.push_back(ReshapeAlongAxis(builder, value.input(1), *axis, x.rank()));
  } else if (Is<op::Quantize>(value)) {
    if (GetQuantizationAxis(value) != kNoAxis) return std::nullopt;
    for (const int i : {1, 2})
      operands.push_back(ReshapeAlongAxis(builder, value.input(i), kNoAxis, x.rank()));
  }
  return builder.Reshape(builder.Add(value.node().op(), operands), value.dims());
}

}  // namespace

Rules GetReshapeRules() {
  return {CATAMOUNT_RULE(kExact, SinkTransposePastReshape),
          CATAMOUNT_RULE(kExact, FoldTransposeIntoDense),
          CATAMOUNT_RULE(kExact, UnflattenNormalize), CATAMOUNT_RULE(kExact, SinkReshape)};
}

}  // namespace catamount
