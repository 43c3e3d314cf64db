#include "formats/stored_elements.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "base/check.h"
#include "base/dtype.h"
#include "base/float16.h"
#include "base/shape.h"

namespace catamount {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Converts the `From` at the start of each stored element, which may be unaligned.
template <class To, class From, class Convert = std::identity>
Tensor Unpack(const Shape& shape, const StoredBytes& bytes, Convert convert = {}) {
  Tensor tensor(DTypeOf<To>(), shape);
  const std::byte* from = bytes.span.data();
  for (To& to : tensor.values<To>()) {
    From element;
    std::memcpy(&element, from, sizeof(From));
    to = static_cast<To>(std::invoke(convert, element));
    from += bytes.stride;
  }
  return tensor;
}

}  // namespace

StoredType ParseStoredType(std::string_view name) {
  if (name == "float16") return {.half = StoredType::Half::kFloat16};
  if (name == "bfloat16") return {.half = StoredType::Half::kBfloat16};
  Check(std::ranges::count(GetEnumNames(DType{}), name) > 0, "the element type {} is not supported",
        name);
  return {ParseEnum<DType, ModelError>(name, "element type")};
}

Tensor DecodeElements(StoredType type, const Shape& shape, StoredBytes bytes) {
  const size_t count = CountElements(shape);
  if (bytes.stride == 0) bytes.stride = type.size();
  Check(bytes.span.size() == count * bytes.stride,
        "the shape {} requires {} bytes, but there are {}", ToString(shape), count * bytes.stride,
        bytes.span.size());

  if (count == 0) return {type.dtype, shape};
  using enum StoredType::Half;
  if (type.half == kFloat16) return Unpack<float, Float16>(shape, bytes, &Float16::ToFloat);
  if (type.half == kBfloat16) return Unpack<float, uint16_t>(shape, bytes, DecodeBfloat16);
  if (type.dtype == DType::kInt16) return Unpack<int16_t, int16_t>(shape, bytes);
  if (type.dtype == DType::kUint16) return Unpack<uint16_t, uint16_t>(shape, bytes);
  if (type.dtype == DType::kBool) return Unpack<bool, uint8_t>(shape, bytes);
  if (type.dtype == DType::kInt8) return Unpack<int8_t, int8_t>(shape, bytes);
  if (type.dtype == DType::kUint8) return Unpack<uint8_t, uint8_t>(shape, bytes);
  const bool aligned = reinterpret_cast<uintptr_t>(bytes.span.data()) % type.size() == 0;
  return aligned ? Tensor::Borrow(type.dtype, shape, bytes.span.data(), bytes.owner)
                 : Tensor::Copy(type.dtype, shape, bytes.span);
}

}  // namespace catamount
