#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace catamount {

/// An element type.
enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kInt64,
  kInt32,
  kInt8,
  kUint8,
  kBool,
  kFloat16,
  kInt16,
  kUint16,
};

/// An element of DType::kFloat16: an IEEE 754 binary16 number. Tensor::ConvertedTo converts arrays.
struct Float16 {
  /// Rounds `value` to nearest, ties to even. A magnitude of 65520 or more becomes infinity.
  static Float16 FromFloat(float value);
  float ToFloat() const;

  uint16_t bits;
};

/// Whether `dtype` is float16, float32 or float64.
constexpr bool IsFloat(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16;
}

/// NumPy's name for the type, such as "float32".
std::string_view ToString(DType dtype);

/// The size of one element in bytes.
size_t SizeOf(DType dtype);

/// The DType of the C++ type `T`.
template <class T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, int64_t>) {
    return DType::kInt64;
  } else if constexpr (std::is_same_v<T, int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return DType::kInt8;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::kUint8;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::kFloat16;
  } else if constexpr (std::is_same_v<T, int16_t>) {
    return DType::kInt16;
  } else if constexpr (std::is_same_v<T, uint16_t>) {
    return DType::kUint16;
  } else {
    static_assert(std::is_same_v<T, bool>, "not an element type");
    return DType::kBool;
  }
}

/// The length of each axis, outermost first.
using Shape = std::vector<int64_t>;

/// A shape as "1x3x224x224", or "scalar".
std::string ToString(const Shape& shape);

/// The memory that holds a tensor: the host's by default, or else a GPU's.
struct DeviceId {
  enum class Type : uint8_t { kCpu, kCuda, kOpenCl };

  bool is_host() const { return type == Type::kCpu; }
  bool operator==(const DeviceId&) const = default;

  Type type = Type::kCpu;
  int index = 0;  ///< N in the targets "cuda:N" and "opencl:N"; 0 for the host.
};

/// A device as "cpu", "cuda:0" or "opencl:0".
std::string ToString(DeviceId device);

/// A contiguous row-major array on a device. Copies share their elements. The methods that access
/// elements throw InputError unless they are in host memory; catamount/transfer.h moves them.
class Tensor {
 public:
  /// An empty float32 array of shape {0}.
  Tensor() = default;

  /// A new array with unspecified contents.
  Tensor(DType dtype, Shape shape);

  static Tensor Zeros(DType dtype, Shape shape);

  /// A new array that holds a copy of `values`.
  template <class T>
  static Tensor Of(Shape shape, const std::vector<T>& values) {
    return Copy(DTypeOf<T>(), std::move(shape), std::as_bytes(std::span(values)));
  }

  /// A new array that holds a copy of `bytes`, whose size must match.
  static Tensor Copy(DType dtype, Shape shape, std::span<const std::byte> bytes);

  /// Wraps `data`, aligned for `dtype`, without copying. It must stay valid while `owner`, or else
  /// the tensor, lives. Catamount never writes to an input. On a CUDA `device`, `data` is a pointer
  /// in the primary context, with no work pending on it.
  static Tensor Borrow(DType dtype, Shape shape, const void* data,
                       std::shared_ptr<const void> owner = nullptr, DeviceId device = {});

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  /// The number of elements.
  int64_t size() const { return size_; }
  size_t size_bytes() const { return size_ * SizeOf(dtype_); }
  DeviceId device() const { return device_; }
  /// A host pointer, a CUDA device pointer or an OpenCL cl_mem, according to device().
  const void* data() const { return data_.get(); }

  std::span<const std::byte> bytes() const { return {GetHostData(dtype_), size_bytes()}; }
  std::span<std::byte> bytes() { return {GetHostData(dtype_), size_bytes()}; }

  /// The elements. Throws InputError unless `T` is their type.
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(GetHostData(DTypeOf<T>())), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(GetHostData(DTypeOf<T>())), static_cast<size_t>(size_)};
  }

  /// A tensor that shares the elements, with another shape of the same size.
  Tensor Reshaped(Shape shape) const;

  /// A tensor that shares the indices [begin, end) of the first axis.
  Tensor Rows(int64_t begin, int64_t end) const;

  /// The elements as `dtype`; shared if that is their type already. To an integer type, floats
  /// round toward zero and saturate, NaN becomes 0, and integers wrap. To a float type, values
  /// round to nearest.
  Tensor ConvertedTo(DType dtype) const;

 private:
  /// Throws InputError unless the elements are on the host and of type `dtype`.
  std::byte* GetHostData(DType dtype) const;

  DType dtype_ = DType::kFloat32;
  DeviceId device_;
  Shape shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
};

}  // namespace catamount
