#include "graph/ops/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/check.h"
#include "graph/reference_loops.h"

namespace catamount::op {

namespace {

void CheckParameters(const TensorType& x, const TensorType& scale, const TensorType& zero_point) {
  for (const TensorType& parameter : {scale, zero_point}) {
    CheckType(parameter, DType::kFloat32, x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (parameter.dims[axis] != 1)
        UnifyDims(parameter.dims[axis], x.dims[axis],
                  "dimensions of the scale or zero point and the input");
    }
  }
}

}  // namespace

TensorType Quantize::Infer(const TensorType& x, const TensorType& scale,
                           const TensorType& zero_point) const {
  Check(to == DType::kUint8 || to == DType::kInt8, "cannot quantize to {}", ToString(to));
  CheckFloat(x);
  CheckParameters(x, scale, zero_point);
  return {to, x.dims};
}

void Quantize::Reference(const Tensor& x, const Tensor& scale, const Tensor& zero_point,
                         Tensor& y) const {
  const auto quantize = [this](float value, float s, float z) {
    const float q = std::nearbyint(value * (1 / s)) + z;
    return std::isnan(q) ? std::numeric_limits<float>::lowest() : std::min(q, max_value());
  };
  y = MapElements<float, 3>(x.shape(), {x, scale, zero_point}, quantize).ConvertedTo(to);
}

TensorType Dequantize::Infer(const TensorType& q, const TensorType& scale,
                             const TensorType& zero_point) {
  Check(q.dtype != DType::kFloat32 && q.dtype != DType::kBool, "expected integers, but got {}",
        ToString(q.dtype));
  CheckParameters(q, scale, zero_point);
  return {DType::kFloat32, q.dims};
}

void Dequantize::Reference(const Tensor& q, const Tensor& scale, const Tensor& zero_point,
                           Tensor& y) {
  y = MapElements<float, 3>(q.shape(), {q, scale, zero_point},
                            [](float value, float s, float z) { return (value - z) * s; });
}

}  // namespace catamount::op
