#include "graph/ops/gather.h"

#include <algorithm>

#include "base/check.h"
#include "base/shape.h"

namespace catamount::op {

TensorType Gather::Infer(const TensorType& x, const TensorType& indices) const {
  CheckAxis(axis, x);
  CheckDType(indices, DType::kInt64);
  TensorType y = x;
  y.dims.insert(y.dims.erase(y.dims.begin() + axis), indices.dims.begin(), indices.dims.end());
  return y;
}

int64_t Gather::NormalizeIndex(int64_t index, int64_t length) {
  Check<InputError>(index >= -length && index < length,
                    "index {} is out of range for an axis of length {}", index, length);
  return index < 0 ? index + length : index;
}

void Gather::Reference(const Tensor& x, const Tensor& indices, Tensor& y) const {
  const auto [outer, length, inner] = AxisSplit(x.shape(), axis);
  const size_t slice_bytes = inner * SizeOf(x.dtype());
  auto output = y.bytes().begin();
  for (int64_t block = 0; block < outer; ++block) {
    for (const int64_t index : indices.values<int64_t>()) {
      const int64_t slice = block * length + NormalizeIndex(index, length);
      output = std::ranges::copy(x.bytes().subspan(slice * slice_bytes, slice_bytes), output).out;
    }
  }
}

}  // namespace catamount::op
