#include "graph/ops/window.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"

namespace catamount::op {

Dim WindowAxis::ComputeOutputLength(const Dim& length) const {
  const Dim last_start = before + length + after - span();
  Check(last_start.GetUpperBound() >= 0,
        "a window of {} does not fit an axis of {} padded by {} and {}", span(), length, before,
        after);
  return FloorDiv(last_start, stride) + 1;
}

void CheckWindow(const Window& window, const TensorType& x) {
  CheckFloat(x);
  CheckRank(x, window.size() + 2);
  for (const WindowAxis& axis : window) {
    for (const int64_t number : {axis.size, axis.stride, axis.dilation}) {
      Check(number >= 1 && number <= kMaxWindowExtent,
            "a window's size, stride and dilation must be from 1 to {}, but are {}, {} and {}",
            kMaxWindowExtent, axis.size, axis.stride, axis.dilation);
    }
    for (const Dim& padding : {axis.before, axis.after}) {
      Check(padding.GetUpperBound() >= 0 && padding.GetLowerBound() <= kMaxWindowExtent,
            "padding must be from 0 to {}, but is {}", kMaxWindowExtent, padding);
    }
  }
}

Shape GetKernelShape(const Window& window) {
  Shape shape(window.size());
  std::ranges::transform(window, shape.begin(), &WindowAxis::size);
  return shape;
}

int64_t GetInputPixel(const Window& window, const Shape& input, const Shape& pixel,
                      const Shape& tap) {
  int64_t source = pixel[0];
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const int64_t index = window[axis].GetInputIndex(pixel[axis + 1], tap[axis]);
    if (index < 0 || index >= input[axis + 1]) return -1;
    source = source * input[axis + 1] + index;
  }
  return source;
}

}  // namespace catamount::op
