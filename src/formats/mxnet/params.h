// The reader for .params files: a list of named NDArrays, each in one of four record versions.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "catamount/tensor.h"
#include "formats/stored_elements.h"

namespace catamount::mxnet {

struct Params {
  std::filesystem::path path;
  /// Keyed by variable name, without "arg:" or "aux:". 16-bit floats are widened to float32.
  std::map<std::string, Tensor> arrays;
};

bool HasParamsMagic(std::string_view contents);

/// Throws FileError, or a ModelError that names the file.
Params ReadParams(const std::filesystem::path& path);

/// Throws ModelError for a `type_flag` that is not supported.
StoredType ToStoredType(int64_t type_flag);

}  // namespace catamount::mxnet
