#include "graph/ops/attention.h"

#include "base/check.h"
#include "graph/op.h"

namespace catamount::op {

TensorType Attention::Infer(std::span<const TensorType> operands) {
  Check(operands.size() == 3 || operands.size() == 4, "expected 3 or 4 operands, but got {}",
        operands.size());
  for (const TensorType& operand : operands) {
    CheckFloat(operand, 2);
    CheckRank(operand, operands[0].rank());
  }
  const int last = operands[0].rank() - 1;
  for (int axis = 0; axis < last - 1; ++axis) {
    UnifyDims(operands[0].dims[axis], operands[1].dims[axis], "batch sizes of queries and keys");
    UnifyDims(operands[0].dims[axis], operands[2].dims[axis], "batch sizes of queries and values");
  }
  TensorType keys = operands[1];
  std::swap(keys.dims[last - 1], keys.dims[last]);
  const TensorType scores = MatMul::Infer(operands[0], keys);
  if (operands.size() == 4) {
    UnifyDims(ComputeProduct(BroadcastDims(scores.dims, operands[3].dims)),
              ComputeProduct(scores.dims), "sizes of the scores with and without the bias");
  }
  return MatMul::Infer(scores, operands[2]);
}

void Attention::Reference(std::span<const Tensor> operands, Tensor& y) const {
  const int last = y.rank() - 1;
  const Tensor factor = Tensor::Of<float>(Shape(y.rank(), 1), {scale});
  const Tensor keys = Evaluate(Transpose::MoveAxesLast({last - 1}, y.rank()), {operands[1]})[0];
  Tensor scores = Evaluate(MatMul{}, {operands[0], keys})[0];
  scores = Evaluate(Binary{Binary::Kind::kMul}, {scores, factor})[0];
  if (operands.size() == 4) scores = Evaluate(Binary{Binary::Kind::kAdd}, {scores, operands[3]})[0];
  MatMul::Reference(Evaluate(Softmax{last}, {scores})[0], operands[2], y);
}

}  // namespace catamount::op
