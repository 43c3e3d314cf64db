#include "graph/ops/softmax.h"

#include <cmath>

#include "base/shape.h"

namespace catamount::op {

TensorType Softmax::Infer(const TensorType& x) const {
  CheckFloat(x);
  CheckAxis(axis, x);
  return x;
}

void Softmax::Reference(const Tensor& x, Tensor& y) const {
  const AxisSplit split(x.shape(), axis);
  const int64_t end = split.length * split.inner;
  VisitFloatType(x.dtype(), [&]<class T> {
    for (int64_t line = 0; line < split.outer * split.inner; ++line) {
      const T* input = &x.values<T>()[split.GetLineOffset(line)];
      T* output = &y.values<T>()[split.GetLineOffset(line)];
      int64_t argmax = 0;
      for (int64_t i = 0; i < end; i += split.inner) argmax = input[i] > input[argmax] ? i : argmax;
      const double max_value = input[argmax];
      double sum_minus_one = 0;  // Adding the 1 would round small terms away.
      for (int64_t i = 0; i < end; i += split.inner) {
        sum_minus_one += std::exp(input[i] - max_value) - (i == argmax ? 1 : 0);
      }
      for (int64_t i = 0; i < end; i += split.inner) {
        const double shifted = input[i] - max_value;
        output[i] = static_cast<T>(log ? shifted - std::log1p(sum_minus_one)
                                       : std::exp(shifted) / (1 + sum_minus_one));
      }
    }
  });
}

}  // namespace catamount::op
