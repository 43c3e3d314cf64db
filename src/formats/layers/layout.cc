#include "formats/layers/layout.h"

#include <algorithm>
#include <span>

#include "base/check.h"
#include "formats/lowering.h"

namespace catamount::layers {
namespace {

Dim CheckBlockSize(Value x, int64_t size) {
  CheckRank(x.type(), 4);
  Check(size >= 1, "the block size must be at least 1, but is {}", size);
  return size;
}

}  // namespace

Value Reshape(Builder& b, Value x, Dims dims) {
  if (const auto inferred = std::ranges::find(dims, Dim(-1)); inferred != dims.end()) {
    *inferred = 1;
    *inferred = FloorDiv(ComputeProduct(x.dims()), ComputeProduct(dims));
  }
  return WithErrorContext(fmt::format("{} to {}", ToString(x.dims()), ToString(dims)),
                          [&] { return b.Reshape(x, dims); });
}

Value Flatten(Builder& b, Value x, int axis) {
  const std::span dims(x.dims());
  return b.Reshape(x, {ComputeProduct(dims.first(axis)), ComputeProduct(dims.subspan(axis))});
}

Value Squeeze(Builder& b, Value x, const Dims& signed_axes) {
  Axes axes = ResolveAxes(signed_axes, x.rank());
  for (int axis = 0; axis < x.rank() && signed_axes.empty(); ++axis) {
    // The rank of the result must not depend on a symbol.
    if (x.dims()[axis].GetLowerBound() <= 1 && x.dims()[axis].number() == 1) axes.push_back(axis);
  }
  return DropAxes(b, x, axes);
}

Value BroadcastToDims(Builder& b, Value x, const Dims& dims) {
  const Dims broadcast = BroadcastDims(x.dims(), dims);
  return broadcast == x.dims() ? x : b.Add(op::Broadcast{broadcast}, {x});
}

Value Tile(Builder& b, Value x, const Dims& repeats) {
  CheckRank(x.type(), repeats.size());
  // Inserts a unit axis before each repeated axis, broadcasts it, and merges the two.
  Dims expanded;
  Dims broadcast;
  Dims merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] != 1) {
      expanded.emplace_back(1);
      broadcast.push_back(repeats[axis]);
    }
    expanded.push_back(x.dims()[axis]);
    broadcast.push_back(x.dims()[axis]);
    merged.push_back(repeats[axis] * x.dims()[axis]);
  }
  return b.Reshape(BroadcastToDims(b, b.Reshape(x, expanded), broadcast), merged);
}

std::vector<Value> Split(Builder& b, Value x, int axis, const Dims& lengths) {
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& length : lengths) {
    parts.push_back(b.Slice(x, axis, start, length));
    start = start + length;
  }
  UnifyDims(start, x.dims()[axis], "lengths of the parts together and of the axis");
  return parts;
}

Value DepthToSpace(Builder& b, Value x, int64_t size, BlockOrder order) {
  const Dim block = CheckBlockSize(x, size);
  const Dims& from = x.dims();
  const Dim depth = FloorDiv(from[1], block * block);
  const Value moved =
      order == BlockOrder::kBlockMajor
          ? b.Transpose(b.Reshape(x, {from[0], block, block, depth, from[2], from[3]}),
                        {0, 3, 4, 1, 5, 2})
          : b.Transpose(b.Reshape(x, {from[0], depth, block, block, from[2], from[3]}),
                        {0, 1, 4, 2, 5, 3});
  return b.Reshape(moved, {from[0], depth, from[2] * block, from[3] * block});
}

Value SpaceToDepth(Builder& b, Value x, int64_t size, BlockOrder order) {
  const Dim block = CheckBlockSize(x, size);
  const Dims& from = x.dims();
  const Dim height = FloorDiv(from[2], block);
  const Dim width = FloorDiv(from[3], block);
  const Value moved = b.Transpose(
      b.Reshape(x, {from[0], from[1], height, block, width, block}),
      order == BlockOrder::kBlockMajor ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
  return b.Reshape(moved, {from[0], from[1] * block * block, height, width});
}

}  // namespace catamount::layers
