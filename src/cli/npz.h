// NumPy's file format for several named arrays: a zip archive of .npy files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "catamount/model.h"

namespace catamount::cli {

/// Reads an archive, compressed or not. Throws InputError.
NamedTensors ReadNpz(std::span<const std::byte> bytes);

/// Writes an archive that may be larger than memory. Arrays are spooled to an unlinked file next to
/// `path`, which Commit replaces atomically. Throws FileError.
class NpzWriter {
 public:
  explicit NpzWriter(std::filesystem::path path);

  void Add(const std::string& name, const Tensor& tensor);
  bool empty() const { return arrays_.empty(); }
  void Commit();

 private:
  struct Array {
    std::string file_name;
    int64_t size;
  };

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> spool_;
  std::vector<Array> arrays_;
};

}  // namespace catamount::cli
