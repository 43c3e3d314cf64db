#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include "base/check.h"

namespace catamount {

/// Reads little-endian fields sequentially. Throws `E` on a read past the end.
template <class E = ModelError>
class ByteReader {
 public:
  explicit ByteReader(std::span<const std::byte> bytes) : remaining_(bytes) {}

  std::span<const std::byte> remaining() const { return remaining_; }

  std::span<const std::byte> ReadBytes(uint64_t count) {
    Check<E>(count <= remaining_.size(),
             "the data is truncated: expected {} more bytes, but found {}", count,
             remaining_.size());
    const auto bytes = remaining_.first(count);
    remaining_ = remaining_.subspan(count);
    return bytes;
  }

  std::string_view ReadText(uint64_t count) {
    return {reinterpret_cast<const char*>(ReadBytes(count).data()), count};
  }

  template <class T>
  T Read() {
    T value;
    std::memcpy(&value, ReadBytes(sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::span<const std::byte> remaining_;
};

}  // namespace catamount
