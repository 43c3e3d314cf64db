#include "graph/ops/transpose.h"

#include <algorithm>

#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Transpose::Infer(const TensorType& x) const {
  CheckRank(x, order.size());
  Axes sorted = order;
  std::ranges::sort(sorted);
  CheckAxes(sorted, x);
  return {x.dtype, Apply(x.dims)};
}

void Transpose::Reference(const Tensor& x, Tensor& y) const {
  GatherStrided(x, 0, Apply(GetContiguousStrides(x.shape())), y);
}

Transpose Transpose::GetInverse() const {
  Axes inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return {inverse};
}

Transpose Transpose::MoveAxesLast(const Axes& axes, int rank) {
  Axes order;
  for (int axis = 0; axis < rank; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) order.push_back(axis);
  }
  order.insert(order.end(), axes.begin(), axes.end());
  return {order};
}

}  // namespace catamount::op
