#include "formats/caffe/import.h"

#include <fmt/ranges.h>

#include <array>
#include <system_error>

#include "base/check.h"
#include "base/file.h"
#include "formats/import.h"
#include "formats/map_to_vector.h"
#include "formats/mxnet/import.h"
#include "formats/onnx/import.h"
#include "formats/tensorflow/import.h"

namespace catamount {
namespace {

struct Format {
  std::string_view name;
  /// `contents` is empty if `path` is a directory or does not exist.
  bool (*can_import)(const std::filesystem::path& path, std::string_view contents);
  /// The caller prefixes its errors with `path`.
  ImportedModel (*import)(const std::filesystem::path& path, const ImportOptions& options);
  bool takes_weights = false;
  bool takes_epoch = false;
};

/// The first match imports the model. ONNX has the weakest signature, so it is last.
constexpr auto kFormats = std::to_array<Format>({
    {"Caffe", caffe::CanImport, caffe::Import, /*takes_weights=*/true},
    {"MXNet", mxnet::CanImport, mxnet::Import, /*takes_weights=*/true, /*takes_epoch=*/true},
    {"TensorFlow", tensorflow::CanImport, tensorflow::Import},
    {"ONNX", onnx::CanImport, onnx::Import},
});

const Format& DetectFormat(const std::filesystem::path& path) {
  std::optional<MappedFile> file;
  if (std::error_code ignored_error; is_regular_file(path, ignored_error)) file.emplace(path);
  const std::string_view contents = file ? file->text() : "";
  for (const Format& format : kFormats) {
    if (WithErrorContext(path.string(), [&] { return format.can_import(path, contents); }))
      return format;
  }
  // If `path` is not a readable file, opening it throws the appropriate error.
  Check(!MappedFile(path).bytes().empty(), "{}: the file is empty", path.string());
  const auto names = MapToVector(kFormats, &Format::name);
  Fail("{}: this is not a model in a known format ({})", path.string(), fmt::join(names, ", "));
}

}  // namespace

ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options) {
  const Format& format = DetectFormat(path);
  return WithErrorContext(path.string(), [&] {
    Check<InputError>(format.takes_weights || !options.weights,
                      "{} models take no separate weights file", format.name);
    Check<InputError>(format.takes_epoch || !options.epoch, "{} models have no epoch to choose",
                      format.name);
    return format.import(path, options);
  });
}

}  // namespace catamount
