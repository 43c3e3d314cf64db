#include "graph/reference_loops.h"

#include "base/dtype.h"

namespace catamount {

Shape GetBroadcastStrides(const Shape& shape) {
  Shape strides = GetContiguousStrides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

void GatherStrided(const Tensor& x, int64_t offset, const Shape& strides, Tensor& y) {
  VisitType(x.dtype(), [&]<class T> {
    const auto source = x.values<T>();
    const auto destination = y.values<T>();
    ForEachElement(y.shape(), std::array{strides},
                   [&](int64_t i, auto offsets) { destination[i] = source[offset + offsets[0]]; });
  });
}

template <class T>
double ComputeDotProduct(const T* a, const T* b, int64_t count, int64_t b_stride) {
  const auto product = [&](int64_t i) { return static_cast<double>(a[i]) * b[i * b_stride]; };
  // Unrolling by four shortens the dependency chain of additions.
  double sum = 0;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    sum += (product(i) + product(i + 1)) + (product(i + 2) + product(i + 3));
  }
  for (; i < count; ++i) sum += product(i);
  return sum;
}

template double ComputeDotProduct(const float*, const float*, int64_t, int64_t);
template double ComputeDotProduct(const double*, const double*, int64_t, int64_t);

}  // namespace catamount
