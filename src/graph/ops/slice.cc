#include "graph/ops/slice.h"

#include "base/check.h"
#include "base/limits.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Slice::Infer(const TensorType& x) const {
  CheckAxis(axis, x);
  Check(step != 0 && step >= -kMaxElements && step <= kMaxElements,
        "the step is {}, but its magnitude must be from 1 to {}", step, kMaxElements);
  const Dim& length = x.dims[axis];
  if (count.GetLowerBound() > 0) {
    for (const Dim& index : {start, start + (count - 1) * step}) {
      Check(index.GetUpperBound() >= 0 && (length - index).GetUpperBound() > 0,
            "index {} is out of range for an axis of length {}", index, length);
    }
  }
  TensorType y = x;
  y.dims[axis] = count;
  return y;
}

void Slice::Reference(const Tensor& x, Tensor& y) const {
  Shape strides = GetContiguousStrides(x.shape());
  const int64_t offset = start.number() * strides[axis];
  if (count != 1) strides[axis] *= step;
  GatherStrided(x, offset, strides, y);
}

}  // namespace catamount::op
