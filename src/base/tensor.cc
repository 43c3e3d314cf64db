#include "catamount/tensor.h"

#include <algorithm>

#include "base/check.h"
#include "base/dtype.h"
#include "base/float16.h"
#include "base/memory.h"
#include "base/shape.h"

namespace catamount {

std::string_view ToString(DType dtype) { return GetName(dtype); }

size_t SizeOf(DType dtype) {
  if (dtype == DType::kFloat16) return sizeof(Float16);
  return VisitType(dtype, []<class T> { return sizeof(T); });
}

std::string ToString(DeviceId device) {
  if (device.is_host()) return "cpu";
  return fmt::format("{}:{}", device.type == DeviceId::Type::kCuda ? "cuda" : "opencl",
                     device.index);
}

Tensor::Tensor(DType dtype, Shape shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      size_(CountElements(shape_)),
      data_(Allocate(size_ * SizeOf(dtype))) {}

Tensor Tensor::Zeros(DType dtype, Shape shape) {
  Tensor tensor(dtype, std::move(shape));
  std::ranges::fill(tensor.bytes(), std::byte{0});
  return tensor;
}

Tensor Tensor::Copy(DType dtype, Shape shape, std::span<const std::byte> bytes) {
  const size_t expected = CountElements(shape) * SizeOf(dtype);
  if (bytes.size() != expected) {
    Fail<InputError>("a {} tensor of shape {} needs {} bytes, but got {}", ToString(dtype),
                     ToString(shape), expected, bytes.size());
  }
  Tensor tensor(dtype, std::move(shape));
  std::ranges::copy(bytes, tensor.data_.get());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, Shape shape, const void* data, std::shared_ptr<const void> owner,
                      DeviceId device) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  tensor.size_ = CountElements(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = {std::move(owner), static_cast<std::byte*>(const_cast<void*>(data))};
  return tensor;
}

Tensor Tensor::Reshaped(Shape shape) const {
  if (CountElements(shape) != size_) {
    Fail<InputError>("cannot reshape {} to {}", ToString(shape_), ToString(shape));
  }
  return Borrow(dtype_, std::move(shape), data_.get(), data_, device_);
}

Tensor Tensor::Rows(int64_t begin, int64_t end) const {
  if (shape_.empty() || begin < 0 || begin > end || end > shape_[0]) {
    Fail<InputError>("a tensor of shape {} has no rows {} to {}", ToString(shape_), begin, end);
  }
  Shape shape = shape_;
  shape[0] = end - begin;
  const size_t offset = begin * GetContiguousStrides(shape_)[0] * SizeOf(dtype_);
  return Borrow(dtype_, std::move(shape), GetHostData(dtype_) + offset, data_);
}

Tensor Tensor::ConvertedTo(DType dtype) const {
  if (dtype == dtype_) return *this;
  if (dtype_ == DType::kFloat16) return DecodeFloat16(*this).ConvertedTo(dtype);
  if (dtype == DType::kFloat16) return EncodeFloat16(ConvertedTo(DType::kFloat32));
  Tensor converted(dtype, shape_);
  VisitType(dtype_, [&]<class From> {
    VisitType(dtype, [&]<class To> {
      std::ranges::transform(values<From>(), converted.values<To>().begin(),
                             [](From value) { return ConvertElement<To>(value); });
    });
  });
  return converted;
}

std::byte* Tensor::GetHostData(DType dtype) const {
  if (!device_.is_host()) {
    Fail<InputError>(
        "expected a tensor in host memory, but it is on {}; move it with TransferTensor",
        ToString(device_));
  }
  if (dtype == dtype_) return data_.get();
  Fail<InputError>("expected {} elements, but the tensor holds {}", ToString(dtype),
                   ToString(dtype_));
}

}  // namespace catamount
