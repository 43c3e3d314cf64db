#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "base/file.h"
#include "catamount/tensor.h"
#include "formats/tensorflow/table.h"

namespace catamount::tensorflow {

/// A checkpoint in TensorBundle format: PREFIX.index, and shards such as
/// PREFIX.data-00000-of-00001.
class Bundle {
 public:
  explicit Bundle(const std::filesystem::path& prefix);

  /// Returns the tensor for `key`, after verifying its checksum. The tensor may keep a file mapped.
  Tensor Load(const std::string& key);

 private:
  struct Shard {
    explicit Shard(const std::string& path) : file(path) {}

    MappedFile file;
    size_t bytes_read = 0;
  };

  std::string prefix_;
  MappedFile index_;
  Table entries_;
  int shard_count_ = 0;
  std::map<int, Shard> shards_;
  std::map<std::string, Tensor> loaded_;
};

}  // namespace catamount::tensorflow
