#include "graph/ops/select.h"

#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Select::Infer(const TensorType& condition, const TensorType& a, const TensorType& b) {
  CheckDType(condition, DType::kBool);
  CheckDType(b, a.dtype);
  return {a.dtype, BroadcastDims(condition.dims, BroadcastDims(a.dims, b.dims))};
}

void Select::Reference(const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y) {
  VisitType(y.dtype(), [&]<class T> {
    y = MapElements<T, 3>(y.shape(), {condition, a, b},
                          [](T c, T p, T q) { return c != T{} ? p : q; });
  });
}

}  // namespace catamount::op
