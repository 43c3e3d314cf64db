#include "cli/input_files.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "base/check.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/model_argument.h"
#include "cli/npy.h"
#include "cli/npz.h"
#include "cli/print.h"
#include "image/dataset.h"

namespace catamount::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardInput = "-";
/// A stream's size is unknown in advance, and may be unbounded.
constexpr size_t kMaxStreamBytes = size_t{2} << 30;

NamedTensors BindOnlyInput(const Model& model, const Tensor& tensor) {
  Check<InputError>(model.inputs().size() == 1,
                    "the model has {} inputs; use a .npz file with an array for each input name",
                    model.inputs().size());
  return {{model.inputs().front().name, tensor}};
}

}  // namespace

InputFiles FindInputFiles(const std::vector<fs::path>& arguments, bool recursive) {
  Check<UsageError>(std::ranges::count(arguments, kStandardInput, &fs::path::native) <= 1,
                    "standard input (-) can be read only once");
  InputFiles files;
  for (const fs::path& argument : arguments) {
    std::error_code ignored_error;
    if (argument == kStandardInput || !fs::is_directory(argument, ignored_error)) {
      files.paths.push_back(argument);
      files.names.push_back(argument.filename());
      continue;
    }
    const ImageFiles images =
        ListImages(argument, recursive ? Subdirectories::kSearch : Subdirectories::kIgnore);
    for (const fs::path& path : images.paths) {
      files.paths.push_back(path);
      files.names.push_back(path.lexically_relative(argument));
    }
    files.skipped_count += images.skipped_count - images.skipped_subdirectories;
    files.skipped_subdirectories += images.skipped_subdirectories;
  }
  return files;
}

void ReportSkippedFiles(const InputFiles& files) {
  if (const int64_t count = files.skipped_count; count > 0) {
    PrintError(fmt::format("skipped {} {}", count,
                           count == 1 ? "file that is hidden or is not an image"
                                      : "files that are hidden or are not images"));
  }
  if (const int64_t count = files.skipped_subdirectories; count > 0) {
    PrintError(fmt::format("skipped {} {}; run --recursive includes subdirectories", count,
                           count == 1 ? "subdirectory" : "subdirectories"));
  }
}

MappedFile ReadInputFile(const fs::path& path) {
  return path == kStandardInput
             ? MappedFile::ReadStream(STDIN_FILENO, "standard input", kMaxStreamBytes)
             : MappedFile::ReadFileOrPipe(path, kMaxStreamBytes);
}

std::optional<NamedTensors> ReadArrays(const MappedFile& file, const fs::path& path) {
  if (IsNpy(file.bytes())) return NamedTensors{{"", ReadNpy(file.bytes())}};
  if (file.text().starts_with("PK")) {
    NamedTensors arrays = ReadNpz(file.bytes());
    // numpy.savez(file, array) gives this name to an array that has none.
    if (arrays.size() == 1 && arrays.contains("arr_0")) {
      return NamedTensors{{"", arrays.at("arr_0")}};
    }
    return arrays;
  }
  const std::string extension = ToLowerCase(path.extension().string());
  Check<InputError>(extension != ".npy" && extension != ".npz", "it is not a NumPy file");
  return std::nullopt;
}

ModelInputs ReadModelInputs(const Model& model, const fs::path& path) {
  const MappedFile file = ReadInputFile(path);
  return WithErrorContext(path.string(), [&]() -> ModelInputs {
    if (const std::optional<NamedTensors> arrays = ReadArrays(file, path)) {
      const bool unnamed = arrays->size() == 1 && arrays->contains("");
      return {unnamed ? BindOnlyInput(model, arrays->at("")) : *arrays};
    }
    try {
      model.CheckTakesPictures();
    } catch (const InputError& error) {
      // Every image would fail in the same way, so the error is reported once, for the model.
      throw NoPreprocessingError(error.what());
    }
    const PreparedImage image = model.Preprocess(file.bytes());
    return {BindOnlyInput(model, image.tensor), image.placement};
  });
}

}  // namespace catamount::cli
