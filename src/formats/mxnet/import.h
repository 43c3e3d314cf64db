#pragma once

#include <string_view>

#include "formats/import.h"

namespace catamount::mxnet {

/// Whether `path` is a symbol file, a weights file, or the prefix of a checkpoint's files.
bool CanImport(const std::filesystem::path& path, std::string_view contents);

/// Like catamount::Import, but its errors do not name `path`.
ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options);

}  // namespace catamount::mxnet
