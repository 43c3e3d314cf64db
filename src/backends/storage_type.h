#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "catamount/tensor.h"

namespace catamount {

/// How a buffer stores its elements. A float32 value of the graph may use any of the first three.
enum class StorageType : uint8_t {
  kFloat32,
  kFloat16,
  kScaledInt16,
  kUint8,
  kInt8,
  kInt32,
  kInt64,
};

/// GPU kernel source uses these as type names.
constexpr std::array<std::string_view, 7> GetEnumNames(StorageType) {
  return {"f32", "f16", "i16", "u8", "i8", "i32", "i64"};
}

/// Returns the size of one element in bytes.
constexpr int64_t GetElementSize(StorageType storage) {
  return std::array{4, 2, 2, 1, 1, 4, 8}[static_cast<size_t>(storage)];
}

/// Returns the default storage type for `dtype`, which must be one that back ends support.
constexpr StorageType GetStorageType(DType dtype) {
  if (dtype == DType::kUint8 || dtype == DType::kBool) return StorageType::kUint8;
  if (dtype == DType::kInt8) return StorageType::kInt8;
  if (dtype == DType::kInt32) return StorageType::kInt32;
  return dtype == DType::kInt64 ? StorageType::kInt64 : StorageType::kFloat32;
}

}  // namespace catamount
