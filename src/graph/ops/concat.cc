#include "graph/ops/concat.h"

#include <algorithm>

#include "base/check.h"
#include "base/shape.h"

namespace catamount::op {

TensorType Concat::Infer(std::span<const TensorType> operands) const {
  Check(!operands.empty(), "expected at least 1 operand, but got 0");
  TensorType y = operands.front();
  CheckAxis(axis, y);
  for (const TensorType& operand : operands) CheckType(operand, y.dtype, y.rank());
  for (int i = 0; i < y.rank(); ++i) {
    size_t source = 0;  // The operand that y.dims[i] is taken from; a static one if possible.
    for (size_t index = 1; index < operands.size(); ++index) {
      const Dim& dim = operands[index].dims[i];
      Check(i == axis || dim == y.dims[i] || !(dim - y.dims[i]).is_number(),
            "dimension {} is {} in input {} but {} in input {}", i, y.dims[i], source, dim, index);
      if (dim.is_number() && !y.dims[i].is_number()) source = index;
      y.dims[i] = i == axis ? y.dims[i] + dim : operands[source].dims[i];
    }
  }
  return y;
}

void Concat::Reference(std::span<const Tensor> operands, Tensor& y) const {
  const int64_t block_count = AxisSplit(y.shape(), axis).outer;
  auto output = y.bytes().begin();
  for (int64_t block = 0; block < block_count; ++block) {
    for (const Tensor& operand : operands) {
      const size_t size = operand.bytes().size() / block_count;
      output = std::ranges::copy(operand.bytes().subspan(block * size, size), output).out;
    }
  }
}

}  // namespace catamount::op
