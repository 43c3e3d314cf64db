#include "graph/ops/matmul.h"

#include "graph/reference_loops.h"

namespace catamount::op {

TensorType MatMul::Infer(const TensorType& a, const TensorType& b) {
  CheckFloat(a, 2);
  CheckType(b, a.dtype, a.rank());
  const int last = a.rank() - 1;
  UnifyDims(a.dims[last], b.dims[last - 1], "inner dimensions");
  return {a.dtype, BroadcastDims(CollapseAxes(a.dims, {last}), CollapseAxes(b.dims, {last - 1}))};
}

void MatMul::Reference(const Tensor& a, const Tensor& b, Tensor& y) {
  const int last = a.rank() - 1;
  std::array strides{GetBroadcastStrides(a.shape()), GetBroadcastStrides(b.shape())};
  strides[0][last] = 0;
  strides[1][last - 1] = 0;
  VisitFloatType(y.dtype(), [&]<class T> {
    ForEachElement(y.shape(), strides, [&](int64_t i, auto offsets) {
      y.values<T>()[i] = static_cast<T>(ComputeDotProduct(a.values<T>().data() + offsets[0],
                                                          b.values<T>().data() + offsets[1],
                                                          a.shape()[last], b.shape()[last]));
    });
  });
}

}  // namespace catamount::op
