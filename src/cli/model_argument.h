#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/output_guard.h"
#include "catamount/compile.h"
#include "catamount/error.h"
#include "catamount/model.h"

namespace catamount::cli {

/// The command line is invalid, regardless of file contents. The exit status is 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// A subcommand's MODEL, an artifact or a source model, and its compile options.
struct ModelArgument {
  /// Loads an artifact, or compiles a source model.
  Model Open() const;

  /// Fails early, before any long work, if `output` is unwritable or CheckOutputPath rejects it.
  /// The inputs are `input_paths` and every file that the options name.
  void CheckOutput(const std::filesystem::path& output, OutputFormat format,
                   std::vector<std::filesystem::path> input_paths = {}) const;

  /// Parses the value of one --shape option, such as "x=1x3x224x224".
  void AddShape(const std::string& text);

  std::filesystem::path path;
  CompileOptions options;
  /// The flags on the command line that apply only to a source model.
  std::vector<std::string> source_only_flags;
};

/// If the task of `model` is ambiguous, prints a hint about --task to standard error.
void PrintTaskHint(const Model& model);

}  // namespace catamount::cli
