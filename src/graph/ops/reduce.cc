#include "graph/ops/reduce.h"

#include <algorithm>
#include <limits>

#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {

namespace {

double GetIdentityElement(Reduce::Kind kind, DType dtype) {
  using enum Reduce::Kind;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (kind == kMax) return dtype == DType::kBool ? 0 : -kInfinity;
  if (kind == kMin) return kInfinity;
  return kind == kProduct ? 1 : 0;
}

double Accumulate(Reduce::Kind kind, double result, double value) {
  using enum Reduce::Kind;
  if (kind == kMax) return std::max(result, value);
  if (kind == kMin) return std::min(result, value);
  return kind == kProduct ? result * value : result + value;
}

}  // namespace

TensorType Reduce::Infer(const TensorType& x) const {
  CheckAxes(axes, x);
  return {x.dtype, CollapseAxes(x.dims, axes)};
}

void Reduce::Reference(const Tensor& x, Tensor& y) const {
  std::vector<double> results(y.size(), GetIdentityElement(kind, x.dtype()));
  VisitType(x.dtype(), [&]<class T> {
    const auto input = x.values<T>();
    ForEachElement(x.shape(), std::array{GetBroadcastStrides(y.shape())},
                   [&](int64_t i, auto offsets) {
                     results[offsets[0]] =
                         Accumulate(kind, results[offsets[0]], static_cast<double>(input[i]));
                   });
  });
  if (kind == Kind::kMean) {
    for (double& sum : results)
      sum /= static_cast<double>(x.size()) / static_cast<double>(y.size());
  }
  y = Tensor::Of(y.shape(), results).ConvertedTo(y.dtype());
}

}  // namespace catamount::op
