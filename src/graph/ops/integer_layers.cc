#include "graph/ops/integer_layers.h"

#include "base/check.h"
#include "graph/ops/conv.h"
#include "graph/ops/dense.h"

namespace catamount::op {

namespace {

enum Operand : uint8_t { kX, kWeights, kBias, kScale, kZeroPoint, kOperandCount };

template <class Layer>
TensorType InferIntegerLayer(const Layer& layer, std::span<const TensorType> operands) {
  Check(operands.size() == kOperandCount, "expected 5 operands, but got {}", operands.size());
  CheckDType(operands[kX], DType::kUint8);
  CheckDType(operands[kWeights], DType::kInt8);
  CheckType(operands[kZeroPoint], DType::kUint8, 1);
  const auto as_float = [&](Operand operand) {
    return TensorType{DType::kFloat32, operands[operand].dims};
  };
  TensorType y = layer.Infer(as_float(kX), as_float(kWeights), operands[kBias]);
  Check(operands[kScale] == operands[kBias], "the scale must have the type and shape of the bias");
  UnifyDims(operands[kZeroPoint].dims[0], operands[kX].dims.back(),
            "zero point and channel counts");
  const int64_t term_count = ComputeProduct(std::span(operands[kWeights].dims).subspan(1)).number();
  Check(term_count <= kMaxIntegerReductionLength,
        "a dot product of length {} exceeds the limit of {}", term_count,
        kMaxIntegerReductionLength);
  return y;
}

/// Uses the float layer's reference, whose double accumulator is exact for these integers.
template <class Layer>
void RunIntegerLayer(const Layer& layer, std::span<const Tensor> operands, Tensor& y) {
  Tensor x = operands[kX].ConvertedTo(DType::kFloat32);
  const auto centered = x.values<float>();
  const auto zero_points = operands[kZeroPoint].values<uint8_t>();
  for (size_t i = 0; i < centered.size(); ++i)
    centered[i] -= static_cast<float>(zero_points[i % zero_points.size()]);
  layer.Reference(x, operands[kWeights].ConvertedTo(DType::kFloat32),
                  Tensor::Zeros(DType::kFloat32, operands[kBias].shape()), y);

  const auto results = y.values<float>();
  const auto scales = operands[kScale].values<float>();
  const auto biases = operands[kBias].values<float>();
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = results[i] * scales[i % scales.size()] + biases[i % biases.size()];
}

}  // namespace

TensorType IntegerConv::Infer(std::span<const TensorType> operands) const {
  return InferIntegerLayer(Conv{window, groups}, operands);
}

void IntegerConv::Reference(std::span<const Tensor> operands, Tensor& y) const {
  RunIntegerLayer(Conv{window, groups}, operands, y);
}

TensorType IntegerDense::Infer(std::span<const TensorType> operands) {
  return InferIntegerLayer(Dense{}, operands);
}

void IntegerDense::Reference(std::span<const Tensor> operands, Tensor& y) {
  RunIntegerLayer(Dense{}, operands, y);
}

}  // namespace catamount::op
