// Lookup of a model's sidecar file, such as the weights that go with a prototxt.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace catamount {

/// Case-insensitive suffix test. `suffix` must be in lower case.
bool HasSuffix(std::string_view name, std::string_view suffix);

/// Lists the non-hidden files in the directory of `model` whose names satisfy `matches`, sorted.
std::vector<std::filesystem::path> ListSiblingFiles(
    const std::filesystem::path& model, const std::function<bool(std::string_view name)>& matches);

/// Describes the file for error messages.
struct SidecarFile {
  std::string what;     ///< "weights"
  std::string pattern;  ///< "resnet-50-NNNN.params"
  std::string options;  ///< The options that select it, in the caller's front end.
};

/// Returns the only candidate. Throws FileError if there is none, and InputError, which lists
/// them, if there are several.
std::filesystem::path SelectSidecarFile(const std::vector<std::filesystem::path>& candidates,
                                        const SidecarFile& description);

}  // namespace catamount
