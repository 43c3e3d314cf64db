// MXNet's RecordIO files of images, as im2rec and mxnet.recordio write them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/file.h"

namespace catamount {

/// The file may be larger than memory, so only an index of its records is loaded.
class RecordFile {
 public:
  struct Record {
    uint64_t offset = 0;       ///< Of its first part, in the file.
    uint64_t image_bytes = 0;  ///< 0 in a record that only indexes others.
    float label = 0;           ///< The first label.
    uint32_t label_count = 1;
  };

  /// Whether the file's signature or extension is RecordIO's. Throws FileError.
  static bool IsRecordFile(const std::filesystem::path& path);

  /// Reads the records' headers. Throws FileError or InputError.
  explicit RecordFile(const std::filesystem::path& path);

  const std::vector<Record>& records() const { return records_; }

  /// The encoded image of record `index`. Throws FileError if the file has been modified.
  std::vector<std::byte> ReadImage(size_t index) const;

 private:
  InputFile file_;
  std::vector<Record> records_;
};

}  // namespace catamount
