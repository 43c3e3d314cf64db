// Code that is generic over element types.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "base/enum.h"
#include "catamount/tensor.h"

namespace catamount {

constexpr auto GetEnumNames(DType) {
  return MakeNames("float32", "float64", "int64", "int32", "int8", "uint8", "bool", "float16",
                   "int16", "uint16");
}

/// Calls `visitor.operator()<T>()` with the C++ type of `dtype`: `[&]<class T> { ... }`. float16
/// has no arithmetic type, so it throws Error: pass such a tensor through WidenFloat16 first.
template <class Visitor>
decltype(auto) VisitType(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::kFloat32:
      return visitor.template operator()<float>();
    case DType::kFloat64:
      return visitor.template operator()<double>();
    case DType::kInt64:
      return visitor.template operator()<int64_t>();
    case DType::kInt32:
      return visitor.template operator()<int32_t>();
    case DType::kInt8:
      return visitor.template operator()<int8_t>();
    case DType::kUint8:
      return visitor.template operator()<uint8_t>();
    case DType::kInt16:
      return visitor.template operator()<int16_t>();
    case DType::kUint16:
      return visitor.template operator()<uint16_t>();
    case DType::kFloat16:
      Fail<Error>("float16 elements must be converted to float32 for this operation");
    case DType::kBool:
      break;
  }
  return visitor.template operator()<bool>();
}

/// Maps float16 to float32, which is lossless. Any other type is unchanged.
constexpr DType WidenFloat16(DType dtype) {
  return dtype == DType::kFloat16 ? DType::kFloat32 : dtype;
}
inline Tensor WidenFloat16(const Tensor& tensor) {
  return tensor.ConvertedTo(WidenFloat16(tensor.dtype()));
}

/// Converts one element with the rounding and saturation of Tensor::ConvertedTo.
template <class To, class From>
To ConvertElement(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
  }
  return static_cast<To>(value);
}

}  // namespace catamount
