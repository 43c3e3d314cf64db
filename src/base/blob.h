#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace catamount {

/// Returns the 64-bit XXH3 hash of `bytes`.
uint64_t ComputeChecksum(std::span<const std::byte> bytes);

/// Immutable shared bytes with a checksum, such as a layer's weights.
///
/// The checksum is computed and verified lazily. A loaded model can therefore identify weights by
/// their stored checksum without reading them, and verifies only the weights that it reads.
class Blob {
 public:
  /// Wraps `bytes`, which `owner` keeps alive.
  Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);

  /// Wraps `bytes` of the mapped `file`. The first access verifies them against `checksum`.
  Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, uint64_t checksum,
       std::string file);

  size_t size() const;
  uint64_t checksum() const;

  /// Throws ModelError on a checksum mismatch. The returned pointer keeps the bytes alive.
  std::shared_ptr<const std::byte> data() const;
  /// As data(), but valid only for the lifetime of the blob.
  std::span<const std::byte> bytes() const { return {data().get(), size()}; }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace catamount
