// Decoding of the little-endian tensor data in model files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "catamount/tensor.h"

namespace catamount {

struct StoredType {
  enum class Half : uint8_t { kNo, kFloat16, kBfloat16 };

  DType dtype = DType::kFloat32;
  Half half = Half::kNo;  ///< Whether floats are stored in 16 bits.

  size_t size() const { return half == Half::kNo ? SizeOf(dtype) : sizeof(uint16_t); }
  /// The type as a model input or output. Inside the graph both 16-bit types are float32.
  DType interface_dtype() const { return half == Half::kFloat16 ? DType::kFloat16 : dtype; }
};

/// The type called `name`: a DType's name, or "bfloat16". Throws ModelError for any other.
StoredType ParseStoredType(std::string_view name);

/// Encoded elements. `owner` keeps `span` alive.
struct StoredBytes {
  std::span<const std::byte> span;
  std::shared_ptr<const void> owner;
  size_t stride = 0;  ///< Bytes per element, if the type is stored in a wider one.
};

/// Borrows `bytes` if they are aligned and need no conversion. Throws ModelError if their size
/// does not match `shape`.
Tensor DecodeElements(StoredType type, const Shape& shape, StoredBytes bytes);

}  // namespace catamount
