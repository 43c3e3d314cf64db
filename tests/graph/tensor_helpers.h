#pragma once

#include <gmock/gmock.h>

#include <limits>
#include <numeric>
#include <vector>

#include "base/shape.h"
#include "graph/op.h"

namespace catamount::testing {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline Tensor MakeFloats(Shape shape, const std::vector<float>& values) {
  return Tensor::Of(std::move(shape), values);
}
inline Tensor MakeFloats(const std::vector<float>& values) {
  return MakeFloats({std::ssize(values)}, values);
}
inline Tensor MakeInt64s(const std::vector<int64_t>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

/// Returns a float tensor with the elements 1, 2, 3, ...
inline Tensor MakeIota(const Shape& shape) {
  std::vector<float> values(CountElements(shape));
  std::iota(values.begin(), values.end(), 1.0F);
  return MakeFloats(shape, values);
}

inline Tensor EvaluateOp(const Op& op, const std::vector<Tensor>& operands) {
  return Evaluate(op, operands)[0];
}

/// Matches a tensor of any type with this shape and these values.
inline ::testing::Matcher<Tensor> TensorEq(const Shape& shape, const std::vector<float>& values) {
  const auto elements = [](const Tensor& tensor) {
    const Tensor floats = tensor.ConvertedTo(DType::kFloat32);
    return std::vector(floats.values<float>().begin(), floats.values<float>().end());
  };
  return ::testing::AllOf(
      ::testing::Property(&Tensor::shape, shape),
      ::testing::ResultOf(elements,
                          ::testing::Pointwise(::testing::NanSensitiveFloatNear(2e-6F), values)));
}
inline ::testing::Matcher<Tensor> TensorEq(const std::vector<float>& values) {
  return TensorEq({std::ssize(values)}, values);
}

}  // namespace catamount::testing
