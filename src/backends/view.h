// Strided views of a plan's buffers. Offsets and strides count elements.
#pragma once

#include <optional>

#include "backends/storage_type.h"
#include "graph/ops/transpose.h"

namespace catamount {

/// An index into a plan's buffers.
using BufferId = int;

/// A row-major matrix whose rows are contiguous and `stride` elements apart.
struct Matrix {
  BufferId buffer = 0;
  int64_t offset = 0;
  int64_t stride = 0;
  int64_t columns = 0;
  StorageType storage = StorageType::kFloat32;

  int64_t element_size() const { return GetElementSize(storage); }
  int64_t stride_bytes() const { return stride * element_size(); }
};

/// A tensor inside a buffer. Reshaping, transposing, slicing and broadcasting only change the view.
struct View {
  BufferId buffer = 0;
  int64_t offset = 0;
  Shape shape;
  Shape strides;
  StorageType storage = StorageType::kFloat32;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t element_size() const { return GetElementSize(storage); }
  bool IsContiguous() const { return IsMatrix(0); }
  /// Whether both views address the same elements in the same row-major order.
  bool HasSameElements(const View& other) const;

  /// Whether the view flattens to a Matrix whose columns are the axes from `first_column_axis` on.
  bool IsMatrix(int first_column_axis) const;
  Matrix AsMatrix(int first_column_axis) const;

  /// Returns a contiguous view of `new_shape` at the same offset.
  View WithContiguousShape(const Shape& new_shape) const;
  /// Returns nullopt if the strides cannot express `new_shape` without a copy.
  std::optional<View> TryReshape(const Shape& new_shape) const;
  View Permute(const op::Transpose& transpose) const;
  View SliceAxis(int axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// Expands the axes of length 1 to `new_shape` with a stride of 0.
  View BroadcastTo(const Shape& new_shape) const;
  /// Keeps only the axes [begin, end), coalesced where the strides allow. The rank is at least 1.
  View MergeAxes(int begin, int end) const;

  /// Returns the offset of the row-major `index` over the first `axis_count` axes.
  int64_t GetOffset(int64_t index, int axis_count) const {
    int64_t result = offset;
    for (int axis = axis_count - 1; axis >= 0 && index > 0; --axis) {
      result += index % shape[axis] * strides[axis];
      index /= shape[axis];
    }
    return result;
  }
};

}  // namespace catamount
