#include "graph/ops/normalize.h"

#include <cmath>

#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Normalize::Infer(const TensorType& x) const {
  CheckFloat(x);
  CheckAxes(axes, x);
  return x;
}

void Normalize::Reference(const Tensor& x, Tensor& y) const {
  const Shape group_shape = CollapseAxes(x.shape(), axes);
  const std::array strides{GetBroadcastStrides(group_shape)};
  const auto input = x.values<float>();
  const auto output = y.values<float>();
  std::vector<double> means(CountElements(group_shape));
  std::vector<double> stddevs(means.size());
  const double count = static_cast<double>(x.size()) / static_cast<double>(means.size());

  ForEachElement(x.shape(), strides,
                 [&](int64_t i, auto offsets) { means[offsets[0]] += input[i]; });
  for (double& mean : means) mean /= count;
  ForEachElement(x.shape(), strides, [&](int64_t i, auto offsets) {
    const double deviation = input[i] - means[offsets[0]];
    stddevs[offsets[0]] += deviation * deviation;
  });
  for (double& stddev : stddevs) stddev = std::sqrt(stddev / count + epsilon);
  ForEachElement(x.shape(), strides, [&](int64_t i, auto offsets) {
    output[i] = static_cast<float>((input[i] - means[offsets[0]]) / stddevs[offsets[0]]);
  });
}

}  // namespace catamount::op
