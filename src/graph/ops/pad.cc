#include "graph/ops/pad.h"

#include "base/check.h"
#include "base/dtype.h"
#include "base/integer.h"
#include "base/limits.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Pad::Infer(const TensorType& x) const {
  CheckRank(x, before.size());
  CheckRank(x, after.size());
  TensorType y = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (const Dim& amount : {before[axis], after[axis]}) {
      Check(amount.GetLowerBound() <= kMaxElements && amount.GetUpperBound() >= -kMaxElements,
            "padding of {} exceeds the limit of {}", amount, kMaxElements);
    }
    y.dims[axis] = before[axis] + x.dims[axis] + after[axis];
    Check(mode == Mode::kConstant || (before[axis] == 0 && after[axis] == 0) ||
              y.dims[axis].GetLowerBound() <= kMaxWindowExtent,
          "edge, reflect or wrap padding to a length of {} exceeds the limit of {}", y.dims[axis],
          kMaxWindowExtent);
    Check(mode == Mode::kConstant || x.dims[axis] != 0 || y.dims[axis] == 0,
          "axis {} is empty, so it supports only constant padding", axis);
  }
  return y;
}

int64_t Pad::GetInputIndex(int axis, int64_t index, int64_t length) const {
  const int64_t i = index - before[axis].number();
  if (i >= 0 && i < length) return i;
  if (mode == Mode::kConstant) return -1;
  if (mode == Mode::kEdge || length == 1) return i < 0 ? 0 : length - 1;
  const int64_t period = mode == Mode::kWrap ? length : 2 * (length - 1);
  const int64_t phase = i - FloorDiv(i, period) * period;
  return phase < length ? phase : period - phase;
}

void Pad::Reference(const Tensor& x, Tensor& y) const {
  const Shape strides = GetContiguousStrides(x.shape());
  VisitType(x.dtype(), [&]<class T> {
    const auto element = [&](const Shape& index) {
      int64_t offset = 0;
      for (int axis = 0; axis < x.rank(); ++axis) {
        const int64_t source = GetInputIndex(axis, index[axis], x.shape()[axis]);
        if (source < 0) return ConvertElement<T>(value);
        offset += source * strides[axis];
      }
      return x.values<T>()[offset];
    };
    auto output = y.values<T>().begin();
    ForEachIndex(y.shape(), [&](const Shape& index) { *output++ = element(index); });
  });
}

}  // namespace catamount::op
