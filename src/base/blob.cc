#include "base/blob.h"

#include <xxhash.h>

#include <mutex>
#include <optional>

#include "base/check.h"

namespace catamount {

uint64_t ComputeChecksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

struct Blob::State {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;
  std::optional<uint64_t> stored_checksum;
  std::string file;
  std::once_flag hash_once;
  uint64_t actual_checksum = 0;

  uint64_t GetActualChecksum() {
    std::call_once(hash_once, [this] { actual_checksum = ComputeChecksum(bytes); });
    return actual_checksum;
  }
};

Blob::Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
    : state_(std::make_shared<State>()) {
  state_->bytes = bytes;
  state_->owner = std::move(owner);
}

Blob::Blob(std::span<const std::byte> bytes, std::shared_ptr<const void> owner, uint64_t checksum,
           std::string file)
    : Blob(bytes, std::move(owner)) {
  state_->stored_checksum = checksum;
  state_->file = std::move(file);
}

size_t Blob::size() const { return state_->bytes.size(); }

uint64_t Blob::checksum() const {
  const std::optional<uint64_t> stored = state_->stored_checksum;
  return stored ? *stored : state_->GetActualChecksum();
}

std::shared_ptr<const std::byte> Blob::data() const {
  Check(!state_->stored_checksum || state_->stored_checksum == state_->GetActualChecksum(),
        "{} is damaged: some weights do not match their checksum", state_->file);
  return {state_, state_->bytes.data()};
}

}  // namespace catamount
