#include "backends/view.h"

#include "base/integer.h"
#include "base/shape.h"

namespace catamount {

View View::WithContiguousShape(const Shape& new_shape) const {
  return {buffer, offset, new_shape, GetContiguousStrides(new_shape), storage};
}

bool View::HasSameElements(const View& other) const {
  const View a = MergeAxes(0, rank());
  const View b = other.MergeAxes(0, other.rank());
  return buffer == other.buffer && offset == other.offset && a.shape == b.shape &&
         a.strides == b.strides;
}

bool View::IsMatrix(int first_column_axis) const {
  return MergeAxes(0, first_column_axis).rank() == 1 &&
         MergeAxes(first_column_axis, rank()).strides == Shape{1};
}

Matrix View::AsMatrix(int first_column_axis) const {
  const View rows = MergeAxes(0, first_column_axis);
  const int64_t columns = ComputeProduct(std::span(shape).subspan(first_column_axis));
  return {buffer, offset, rows.shape[0] == 1 ? columns : rows.strides[0], columns, storage};
}

std::optional<View> View::TryReshape(const Shape& new_shape) const {
  if (CountElements(shape) == 0) return WithContiguousShape(new_shape);
  View merged = MergeAxes(0, rank());
  View result = WithContiguousShape(new_shape);
  // The length of each new axis, innermost first, must divide that of one merged axis.
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (merged.shape.back() == 1 && merged.rank() > 1) {
      merged.shape.pop_back();
      merged.strides.pop_back();
    }
    if (merged.shape.back() % new_shape[axis] != 0) return std::nullopt;
    result.strides[axis] = merged.strides.back();
    merged.shape.back() /= new_shape[axis];
    merged.strides.back() *= new_shape[axis];
  }
  return result;
}

View View::Permute(const op::Transpose& transpose) const {
  return {buffer, offset, transpose.Apply(shape), transpose.Apply(strides), storage};
}

View View::SliceAxis(int axis, int64_t start, int64_t count, int64_t step) const {
  View result = *this;
  result.offset += start * strides[axis];
  result.shape[axis] = count;
  if (count > 1) result.strides[axis] *= step;
  return result;
}

View View::BroadcastTo(const Shape& new_shape) const {
  View result{buffer, offset, new_shape, strides, storage};
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == 1) result.strides[axis] = 0;
  }
  return result;
}

View View::MergeAxes(int begin, int end) const {
  View result{buffer,
              offset,
              {shape.begin() + begin, shape.begin() + end},
              {strides.begin() + begin, strides.begin() + end},
              storage};
  CoalesceAxes(result.shape, std::span(&result.strides, 1));
  return result;
}

}  // namespace catamount
