// The names of a classifier's classes.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace catamount {

/// Parses UTF-8 `text`: one label per line, or a list or a mapping in JSON or Python
/// syntax. A mapping goes from index to label or from label to index, or is a model config that has
/// one. A label may be a list of strings, as in Keras. Throws InputError.
std::vector<std::string> ParseLabels(std::string_view text);

/// The same from a file, which errors name. Throws FileError if it cannot be read.
std::vector<std::string> ReadLabels(const std::filesystem::path& path);

}  // namespace catamount
