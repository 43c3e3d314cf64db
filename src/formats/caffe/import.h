#pragma once

#include <string_view>

#include "formats/import.h"

namespace catamount::caffe {

/// Whether the file is a network's prototxt, or a .caffemodel. Import looks for a .caffemodel's
/// prototxt in the same directory.
bool CanImport(const std::filesystem::path& path, std::string_view contents);

/// Like catamount::Import, but its errors do not name `path`.
ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options);

}  // namespace catamount::caffe
