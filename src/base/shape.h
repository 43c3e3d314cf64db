// Element counts, strides and index iteration for static shapes.
#pragma once

#include <cstdint>
#include <span>

#include "catamount/tensor.h"

namespace catamount {

/// Returns the element count. Throws ModelError for a negative dimension or an exceeded limit.
int64_t CountElements(const Shape& shape);

/// Returns the row-major strides of `shape`, in elements.
Shape GetContiguousStrides(const Shape& shape);

/// Advances `index` through `shape` in row-major order. After the last position, resets `index` to
/// zeros and returns false.
inline bool AdvanceIndex(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

/// Returns the dot product of `index` and `strides`.
inline int64_t ComputeOffset(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Removes axes of length 1, and merges adjacent axes that are contiguous under all `strides`. The
/// result has at least one axis, and yields the same offsets in the same order.
void CoalesceAxes(Shape& shape, std::span<Shape> strides);

/// A shape factored into [outer, length, inner], where `length` is that of `axis`.
struct AxisSplit {
  AxisSplit(const Shape& shape, int axis);

  /// Returns the start offset of the 1-D slice `line` along the axis, for 0 <= line < outer *
  /// inner.
  int64_t GetLineOffset(int64_t line) const { return line / inner * length * inner + line % inner; }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace catamount
