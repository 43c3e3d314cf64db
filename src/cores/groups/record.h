// The file in which a lease holder publishes its program and model names.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "catamount/cores.h"

namespace catamount {

/// The file is named after the lease's token. The kernel reports its owner and the PID that holds
/// its write lock, so neither can be forged. Deleting it does not affect the lease.
class HolderRecord {
 public:
  /// First removes this user's records of processes that have exited. Throws FileError.
  HolderRecord(const std::filesystem::path& directory, int64_t token);
  HolderRecord(const HolderRecord&) = delete;
  HolderRecord& operator=(const HolderRecord&) = delete;
  ~HolderRecord();

  /// A failure, such as a full disk, only leaves the holder anonymous.
  void Write(std::span<const CoreHolder::Group> groups) const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

/// Returns nullopt unless a live process holds the record. Its contents are untrusted.
std::optional<CoreHolder> ReadHolderRecord(const std::filesystem::path& directory, int64_t token);

}  // namespace catamount
