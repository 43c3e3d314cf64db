#include "graph/ops/constant.h"

#include "base/check.h"
#include "base/shape.h"

namespace catamount::op {

Constant Constant::FromTensor(const Tensor& value) {
  return {GetTensorType(value), Blob(value.bytes(), std::make_shared<Tensor>(value))};
}

TensorType Constant::Infer() const {
  const size_t size = CountElements(ToShape(type.dims)) * SizeOf(type.dtype);
  if (size != data.size()) Fail("{} needs {} bytes, but got {}", ToString(type), size, data.size());
  return type;
}

Tensor Constant::Load() const {
  const std::shared_ptr<const std::byte> bytes = data.data();
  return Tensor::Borrow(type.dtype, ToShape(type.dims), bytes.get(), bytes);
}

}  // namespace catamount::op
