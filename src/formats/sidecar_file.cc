#include "formats/sidecar_file.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <system_error>

#include "base/check.h"
#include "base/text.h"
#include "formats/map_to_vector.h"

namespace catamount {

namespace fs = std::filesystem;

bool HasSuffix(std::string_view name, std::string_view suffix) {
  return ToLowerCase(name).ends_with(suffix);
}

std::vector<fs::path> ListSiblingFiles(const fs::path& model,
                                       const std::function<bool(std::string_view name)>& matches) {
  const fs::path directory = model.parent_path();
  std::vector<fs::path> files;
  std::error_code ignored_error;
  for (const auto& entry :
       fs::directory_iterator(directory.empty() ? "." : directory, ignored_error)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with('.') && matches(name) && entry.is_regular_file(ignored_error)) {
      files.push_back(directory / name);
    }
  }
  std::ranges::sort(files);
  return files;
}

fs::path SelectSidecarFile(const std::vector<fs::path>& candidates,
                           const SidecarFile& description) {
  Check<FileError>(!candidates.empty(), "found no {} beside it to take the {} from; use {}",
                   description.pattern, description.what, description.options);
  const auto names = MapToVector(candidates, [](const auto& x) { return x.filename().string(); });
  Check<InputError>(names.size() == 1, "the {} may be in any of {}; choose with {}",
                    description.what, fmt::join(names, ", "), description.options);
  return candidates[0];
}

}  // namespace catamount
