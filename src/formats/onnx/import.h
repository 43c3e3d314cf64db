#pragma once

#include <string_view>

#include "formats/import.h"

namespace catamount::onnx {

/// Whether `contents` starts like an ONNX model.
bool CanImport(const std::filesystem::path& path, std::string_view contents);

/// Like catamount::Import, but its errors do not name the file.
ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options);

}  // namespace catamount::onnx
