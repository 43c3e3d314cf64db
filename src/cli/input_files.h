// Converts the INPUT arguments of `run` to model inputs.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "catamount/error.h"
#include "catamount/model.h"

namespace catamount::cli {

struct InputFiles {
  std::vector<std::filesystem::path> paths;
  /// For each path: its file name, or its path relative to the directory argument that holds it.
  std::vector<std::string> names;
  int64_t skipped_count = 0;  ///< Entries that are hidden or are not images.
  int64_t skipped_subdirectories = 0;
};

/// Returns `arguments` with each directory replaced by its images, sorted by path.
InputFiles FindInputFiles(const std::vector<std::filesystem::path>& arguments, bool recursive);

/// Prints what was skipped, if anything, to standard error.
void ReportSkippedFiles(const InputFiles& files);

/// Reads a file or a pipe, or standard input if `path` is "-". Throws FileError.
MappedFile ReadInputFile(const std::filesystem::path& path);

/// Returns the arrays of `file`, read from `path`, if it is a .npy or .npz file. An unnamed array
/// has the key "".
std::optional<NamedTensors> ReadArrays(const MappedFile& file, const std::filesystem::path& path);

/// The model has no image preprocessing. This is not an error of any one input file.
class NoPreprocessingError : public Error {
 public:
  using Error::Error;
};

/// The inputs of one run.
struct ModelInputs {
  NamedTensors tensors;
  std::optional<Placement> placement;  ///< Set for an image.
};

/// Reads a .npy file, a .npz file or an image, detected by content. Throws FileError or InputError
/// for an invalid file.
ModelInputs ReadModelInputs(const Model& model, const std::filesystem::path& path);

}  // namespace catamount::cli
