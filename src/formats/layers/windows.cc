#include "formats/layers/windows.h"

#include "base/check.h"
#include "formats/lowering.h"

namespace catamount::layers {
namespace {

/// Applies a channels-last operator to the channels-first `x` and `operands`, which start with the
/// weights. A 1-D window becomes 2-D, so that back ends need no 1-D kernels.
template <class O>
Value ApplyWindowOp(Builder& b, O op, Value x, std::vector<Value> operands = {}) {
  const bool is_1d = op.window.size() == 1;
  if (is_1d) {
    op.window.insert(op.window.begin(), op::WindowAxis{});
    if constexpr (std::is_same_v<O, op::ConvTranspose>)
      op.output_padding.insert(op.output_padding.begin(), 0);
    x = InsertAxis(b, x, 2);
    if (!operands.empty()) operands[0] = InsertAxis(b, operands[0], 1);
  }
  operands.insert(operands.begin(), b.ToChannelsLast(x));
  const Value y = b.ToChannelsFirst(b.Add(std::move(op), std::move(operands)));
  return is_1d ? DropAxes(b, y, {2}) : y;
}

/// [inputs, outputs / groups, kernel...] to [outputs, kernel..., inputs / groups].
Value TransposeFilters(Builder& b, Value weights, int64_t groups) {
  const int rank = weights.rank();
  if (groups == 1) return b.Transpose(weights, op::Transpose::MoveAxesLast({0}, rank).order);
  Dims dims = weights.dims();
  dims[0] = FloorDiv(dims[0], groups);
  dims.insert(dims.begin(), groups);
  const Value moved =
      b.Transpose(b.Reshape(weights, dims), op::Transpose::MoveAxesLast({1}, rank + 1).order);
  dims.assign(moved.dims().begin() + 1, moved.dims().end());
  dims[0] = dims[0] * groups;
  return b.Reshape(moved, dims);
}

}  // namespace

Value Conv(Builder& b, const op::Conv& conv, Value x, Value weights, std::optional<Value> bias) {
  CheckWindow(conv.window, x.type());
  CheckRank(weights.type(), x.rank());
  return ApplyWindowOp(b, conv, x,
                       {b.ToChannelsLast(weights), GetBiasOrZeros(b, bias, weights.dims()[0])});
}

Value ConvTranspose(Builder& b, op::ConvTranspose conv, Value x, Value weights,
                    std::optional<Value> bias) {
  CheckWindow(conv.window, x.type());
  CheckRank(weights.type(), x.rank());
  Check(conv.groups >= 1, "the group count must be at least 1, but is {}", conv.groups);
  if (conv.output_padding.empty()) conv.output_padding.assign(conv.window.size(), 0);
  const Value filters = TransposeFilters(b, weights, conv.groups);
  return ApplyWindowOp(b, std::move(conv), x,
                       {filters, GetBiasOrZeros(b, bias, filters.dims()[0])});
}

Value Pool(Builder& b, const op::Pool& pool, Value x) {
  CheckRank(x.type(), pool.window.size() + 2);
  return ApplyWindowOp(b, pool, x);
}

Value GlobalPool(Builder& b, op::Reduce::Kind kind, Value x) {
  CheckFloat(x.type(), 3);
  return b.Add(op::Reduce{kind, MakeAxisRange(2, x.rank())}, {x});
}

Value GetBiasOrZeros(Builder& b, std::optional<Value> bias, const Dim& outputs) {
  return bias ? *bias : MakeFull(b, 0, {outputs});
}

Dim ComputeSamePadding(const op::WindowAxis& axis, const Dim& length) {
  const Dim covered = (CeilDiv(length, axis.stride) - 1) * axis.stride + axis.span();
  return Max(covered - length, 0);
}

}  // namespace catamount::layers
