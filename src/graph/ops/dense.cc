#include "graph/ops/dense.h"

#include "catamount/interrupt.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Dense::Infer(const TensorType& x, const TensorType& weights, const TensorType& bias) {
  CheckFloat(x, 1);
  CheckType(weights, DType::kFloat32, 2);
  CheckType(bias, DType::kFloat32, 1);
  UnifyDims(x.dims.back(), weights.dims[1], "feature counts of the input and the weights");
  TensorType y = x;
  y.dims.back() = UnifyDims(weights.dims[0], bias.dims[0], "output and bias counts");
  return y;
}

void Dense::Reference(const Tensor& x, const Tensor& weights, const Tensor& bias, Tensor& y) {
  const int64_t output_count = bias.size();
  const int64_t depth = x.shape().back();
  for (int64_t i = 0; i < y.size(); ++i) {
    if (i % output_count == 0) CheckInterrupt();
    const double sum =
        ComputeDotProduct(x.values<float>().data() + i / output_count * depth,
                          weights.values<float>().data() + i % output_count * depth, depth);
    y.values<float>()[i] = static_cast<float>(sum + bias.values<float>()[i % output_count]);
  }
}

}  // namespace catamount::op
