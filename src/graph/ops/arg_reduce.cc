#include "graph/ops/arg_reduce.h"

#include "base/check.h"
#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType ArgReduce::Infer(const TensorType& x) const {
  CheckAxis(axis, x);
  Check(x.dims[axis] != 0, "axis {} is empty, so it has no extreme element", axis);
  return {DType::kInt64, CollapseAxes(x.dims, {axis})};
}

void ArgReduce::Reference(const Tensor& x, Tensor& y) const {
  const AxisSplit split(x.shape(), axis);
  VisitType(x.dtype(), [&]<class T> {
    for (int64_t line = 0; line < y.size(); ++line) {
      const T* values = &x.values<T>()[split.GetLineOffset(line)];
      int64_t best_index = 0;
      for (int64_t i = 1; i < split.length; ++i) {
        const T value = values[i * split.inner];
        const T best = values[best_index * split.inner];
        if ((largest ? value > best : value < best) || (select_last_index && value == best))
          best_index = i;
      }
      y.values<int64_t>()[line] = best_index;
    }
  });
}

}  // namespace catamount::op
