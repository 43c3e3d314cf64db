#include "graph/ops/non_zero.h"

#include <algorithm>

#include "base/shape.h"

namespace catamount::op {

void NonZero::Reference(const Tensor& x, Tensor& y) {
  const Tensor mask = x.ConvertedTo(DType::kBool);
  const auto is_non_zero = mask.values<bool>();
  const Shape strides = GetContiguousStrides(x.shape());
  y = Tensor(DType::kInt64, {x.rank(), std::ranges::count(is_non_zero, true)});
  auto output = y.values<int64_t>().begin();
  for (int axis = 0; axis < x.rank(); ++axis) {
    for (int64_t i = 0; i < x.size(); ++i) {
      if (is_non_zero[i]) *output++ = i / strides[axis] % x.shape()[axis];
    }
  }
}

}  // namespace catamount::op
