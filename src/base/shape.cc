#include "base/shape.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/check.h"
#include "base/integer.h"
#include "base/limits.h"

namespace catamount {

std::string ToString(const Shape& shape) {
  return shape.empty() ? "scalar" : fmt::format("{}", fmt::join(shape, "x"));
}

int64_t CountElements(const Shape& shape) {
  Check(shape.size() <= kMaxRank, "a tensor has {} axes; the limit is {}", shape.size(), kMaxRank);
  int64_t bound = 1;  // Counts empty axes as 1, so that strides cannot overflow either.
  for (const int64_t length : shape) {
    if (length < 0) Fail("the shape {} has a negative length", ToString(shape));
    if (length > kMaxElements / bound) {
      Fail("a tensor of shape {} exceeds the limit of {} elements", ToString(shape), kMaxElements);
    }
    bound *= std::max<int64_t>(length, 1);
  }
  return ComputeProduct(shape);
}

Shape GetContiguousStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

void CoalesceAxes(Shape& shape, std::span<Shape> strides) {
  size_t rank = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t length = shape[axis];
    if (length == 1) continue;
    const auto is_contiguous = [&](const Shape& operand_strides) {
      return operand_strides[rank - 1] == operand_strides[axis] * length;
    };
    if (rank > 0 && std::ranges::all_of(strides, is_contiguous)) {
      shape[rank - 1] *= length;
    } else {
      shape[rank++] = length;
    }
    for (Shape& operand_strides : strides) operand_strides[rank - 1] = operand_strides[axis];
  }
  for (Shape& operand_strides : strides) {
    operand_strides.resize(rank);
    if (rank == 0) operand_strides.push_back(1);
  }
  shape.resize(rank);
  if (rank == 0) shape.push_back(1);
}

AxisSplit::AxisSplit(const Shape& shape, int axis)
    : outer(ComputeProduct(std::span(shape).first(axis))),
      length(shape[axis]),
      inner(ComputeProduct(std::span(shape).subspan(axis + 1))) {}

}  // namespace catamount
