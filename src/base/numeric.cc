#include "base/numeric.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "base/dtype.h"

namespace catamount {

Tensor MakeRandomTensor(DType dtype, Shape shape, uint64_t seed, float stddev) {
  if (dtype == DType::kFloat16) {
    return MakeRandomTensor(DType::kFloat32, std::move(shape), seed, stddev).ConvertedTo(dtype);
  }
  Tensor tensor(dtype, std::move(shape));
  std::mt19937_64 engine(seed);
  const float bound = stddev * std::numbers::sqrt3_v<float>;
  std::uniform_real_distribution<float> distribution(-bound, bound);
  VisitType(dtype, [&]<class T> {
    for (T& value : tensor.values<T>()) {
      if constexpr (std::is_floating_point_v<T>) {
        value = distribution(engine);
      } else {
        value = static_cast<T>(sizeof(T) == 1 && dtype != DType::kBool ? engine() : engine() % 2);
      }
    }
  });
  return tensor;
}

double ComputeRelativeError(const Tensor& actual, const Tensor& expected) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) return kInfinity;
  if (expected.dtype() == DType::kFloat16) {
    return ComputeRelativeError(WidenFloat16(actual), WidenFloat16(expected));
  }
  return VisitType(expected.dtype(), [&]<class T> {
    double error = 0;
    double signal = 0;
    for (int64_t i = 0; i < expected.size(); ++i) {
      const auto actual_value = static_cast<double>(actual.values<T>()[i]);
      const auto expected_value = static_cast<double>(expected.values<T>()[i]);
      if (std::isfinite(actual_value) && std::isfinite(expected_value)) {
        error += (actual_value - expected_value) * (actual_value - expected_value);
        signal += expected_value * expected_value;
      } else if (actual_value != expected_value &&
                 !(std::isnan(actual_value) && std::isnan(expected_value))) {
        return kInfinity;
      }
    }
    return error == 0 ? 0 : std::sqrt(error / signal);
  });
}

}  // namespace catamount
