// Atomic file replacement. Every output file is written through this class.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "base/output_guard.h"

namespace catamount {

/// A temporary file that atomically replaces `path` on Commit. Every method throws FileError.
class AtomicFile {
 public:
  /// Calls CheckOutputPath first. Construct one without committing to test that `path` is writable.
  AtomicFile(const std::filesystem::path& path, OutputFormat format,
             std::span<const std::filesystem::path> input_paths = {});
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  /// Writes `bytes` at `offset`. Unwritten ranges read as zeros.
  void Write(uint64_t offset, std::span<const std::byte> bytes);
  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  int descriptor_ = -1;
};

}  // namespace catamount
