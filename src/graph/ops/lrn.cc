#include "graph/ops/lrn.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "catamount/interrupt.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Lrn::Infer(const TensorType& x) const {
  constexpr int64_t kMaxSize = 1 << 16;
  CheckFloat(x, 1);
  Check(size >= 1 && size <= kMaxSize, "the size must be from 1 to {}, but is {}", kMaxSize, size);
  return x;
}

void Lrn::Reference(const Tensor& x, Tensor& y) const {
  const int64_t channels = x.shape().back();
  for (int64_t i = 0; i < x.size(); ++i) {
    if (i % channels == 0) CheckInterrupt();
    const int64_t below = std::min((size - 1) / 2, i % channels);
    const int64_t above = std::min(size / 2, channels - 1 - i % channels);
    const float* center = &x.values<float>()[i];
    const double sum = ComputeDotProduct(center - below, center - below, below + 1 + above);
    y.values<float>()[i] = static_cast<float>(
        *center / std::pow(bias + alpha * sum / static_cast<double>(size), beta));
  }
}

}  // namespace catamount::op
