// TensorFlow's SavedModels and frozen graphs.
#pragma once

#include <filesystem>
#include <string_view>

#include "formats/import.h"

namespace catamount::tensorflow {

/// For a Keras file or a graph in text format, throws a ModelError that says how to export it.
bool CanImport(const std::filesystem::path& path, std::string_view contents);

/// `path` is a frozen graph, a SavedModel directory, or the saved_model.pb in one.
ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options);

}  // namespace catamount::tensorflow
