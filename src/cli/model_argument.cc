#include "cli/model_argument.h"

#include <fmt/ranges.h>

#include <functional>
#include <ranges>
#include <string_view>
#include <system_error>
#include <utility>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/text.h"
#include "cli/input_files.h"
#include "cli/print.h"
#include "cli/progress.h"

namespace catamount::cli {
namespace {

/// The CLI reads NumPy calibration files itself; the library reads only image data sets.
Model CompileWithProgress(const std::filesystem::path& path, CompileOptions options) {
  const auto* data = std::get_if<std::filesystem::path>(&options.calibration);
  if (std::error_code ignored_error; data != nullptr && is_regular_file(*data, ignored_error)) {
    const MappedFile file(*data);
    if (auto arrays = WithErrorContext(data->string(), [&] { return ReadArrays(file, *data); })) {
      options.calibration = [remaining = std::move(arrays)]() mutable {
        return std::exchange(remaining, std::nullopt);
      };
    }
  }
  ProgressBar bar;
  options.progress = std::bind_front(&ProgressBar::Show, &bar);
  return Compile(path, options);
}

}  // namespace

Model ModelArgument::Open() const {
  if (!IsArtifact(path)) return CompileWithProgress(path, options);
  Check<UsageError>(source_only_flags.empty(),
                    "{} is already compiled and does not accept {}; use the source model",
                    path.string(), fmt::join(source_only_flags, ", "));
  return Load(path, {.cores = options.cores, .operators = options.operators, .task = options.task});
}

void ModelArgument::CheckOutput(const std::filesystem::path& output, OutputFormat format,
                                std::vector<std::filesystem::path> input_paths) const {
  input_paths.push_back(path);
  if (options.weights) input_paths.push_back(*options.weights);
  for (const auto* file : {std::get_if<std::filesystem::path>(&options.labels),
                           std::get_if<std::filesystem::path>(&options.calibration)}) {
    if (file != nullptr) input_paths.push_back(*file);
  }
  const AtomicFile uncommitted(output, format, input_paths);
}

void PrintTaskHint(const Model& model) {
  if (!model.IsTaskAmbiguous()) return;
  PrintError(
      "note: the model returns raw outputs, as nothing marks them as class scores; choose "
      "with --task classify or --task raw");
}

void ModelArgument::AddShape(const std::string& text) {
  const auto expect = [&](bool condition) {
    Check<UsageError>(condition,
                      "--shape: expected NAME=1x3x224x224, with positive sizes; got '{}'", text);
  };
  const size_t equals = text.rfind('=');
  expect(equals != std::string::npos && equals > 0 && equals + 1 < text.size());

  Shape shape;
  std::string_view dimensions = std::string_view(text).substr(equals + 1);
  if (dimensions.size() > 2 && dimensions.starts_with("Nx")) {
    shape.push_back(kFreeBatch);
    dimensions.remove_prefix(2);
  }
  for (const auto digits : std::views::split(dimensions, 'x')) {
    const auto length = ParseNumber<int64_t>({digits.begin(), digits.end()}, 1);
    expect(length.has_value());
    shape.push_back(*length);
  }
  const std::string name = text.substr(0, equals);
  Check<UsageError>(options.shapes.emplace(name, shape).second, "--shape: '{}' is given twice",
                    name);
}

}  // namespace catamount::cli
