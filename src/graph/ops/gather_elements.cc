#include "graph/ops/gather_elements.h"

#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType GatherElements::Infer(const TensorType& x, const TensorType& indices) const {
  CheckAxis(axis, x);
  CheckDType(indices, DType::kInt64);
  return {x.dtype, BroadcastDims(CollapseAxes(x.dims, {axis}), indices.dims)};
}

void GatherElements::Reference(const Tensor& x, const Tensor& indices, Tensor& y) const {
  VisitType(x.dtype(), [&]<class T> {
    const auto input = x.values<T>();
    const auto output = y.values<T>();
    ForEachIndexedElement(y.shape(), x, axis, indices,
                          [&](int64_t i, int64_t offset) { output[i] = input[offset]; });
  });
}

}  // namespace catamount::op
