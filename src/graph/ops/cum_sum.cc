#include "graph/ops/cum_sum.h"

#include "base/check.h"
#include "base/dtype.h"
#include "base/shape.h"

namespace catamount::op {

TensorType CumSum::Infer(const TensorType& x) const {
  CheckAxis(axis, x);
  Check(SizeOf(x.dtype) > 1, "expected a number type of at least 16 bits, but got {}", ToString(x));
  return x;
}

void CumSum::Reference(const Tensor& x, Tensor& y) const {
  const AxisSplit split(x.shape(), axis);
  VisitType(x.dtype(), [&]<class T> {
    using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
    for (int64_t line = 0; line < split.outer * split.inner; ++line) {
      Sum sum = 0;
      for (int64_t i = 0; i < split.length; ++i) {
        const int64_t offset = split.GetLineOffset(line) + i * split.inner;
        sum += static_cast<Sum>(x.values<T>()[offset]);
        y.values<T>()[offset] = static_cast<T>(sum);
      }
    }
  });
}

}  // namespace catamount::op
