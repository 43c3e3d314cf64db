#include "graph/ops/top_k.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"

namespace catamount::op {
namespace {

template <class T>
bool IsOrderedBefore(T a, T b) {
  return std::isnan(b) ? !std::isnan(a) : a < b;
}

}  // namespace

std::vector<TensorType> TopK::Infer(const TensorType& x) const {
  CheckAxis(axis, x);
  const Dim surplus = x.dims[axis] - count;
  Check(!surplus.is_number() || surplus.number() >= 0, "cannot take {} of {} elements", count,
        x.dims[axis]);
  TensorType values = x;
  values.dims[axis] = count;
  return {values, {DType::kInt64, values.dims}};
}

void TopK::Reference(const Tensor& x, std::vector<Tensor>& results) const {
  const AxisSplit input(x.shape(), axis);
  const AxisSplit output(results[0].shape(), axis);
  std::vector<int64_t> order(input.length);
  VisitType(x.dtype(), [&]<class T> {
    for (int64_t line = 0; line < input.outer * input.inner; ++line) {
      const T* values = &x.values<T>()[input.GetLineOffset(line)];
      std::iota(order.begin(), order.end(), int64_t{0});
      std::partial_sort(order.begin(), order.begin() + output.length, order.end(),
                        [&](int64_t i, int64_t j) {
                          const T a = values[(largest ? j : i) * input.inner];
                          const T b = values[(largest ? i : j) * input.inner];
                          return IsOrderedBefore(a, b) || (!IsOrderedBefore(b, a) && i < j);
                        });
      for (int64_t rank = 0; rank < output.length; ++rank) {
        const int64_t offset = output.GetLineOffset(line) + rank * output.inner;
        results[0].values<T>()[offset] = values[order[rank] * input.inner];
        results[1].values<int64_t>()[offset] = order[rank];
      }
    }
  });
}

}  // namespace catamount::op
