// Argument parsing that subcommands share. CLI11 is slow to compile, so only parsers include it.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <limits>
#include <string>
#include <type_traits>

#include "cli/subcommands.h"

namespace catamount::cli {

/// Adds options to one section of a subcommand's --help.
struct OptionGroup {
  using Parser = std::function<void(const std::string&)>;

  /// `target` is a variable, a callback for a double, or a Parser, whose InputError becomes a usage
  /// error. A list option takes one value per occurrence, so it cannot consume MODEL.
  template <class Target>
  CLI::Option* Add(const char* flag, const char* value_name, Target&& target,
                   const char* help) const {
    CLI::Option* option = nullptr;
    if constexpr (std::is_convertible_v<Target, Parser>) {
      option = app.add_option_function<std::string>(flag, WrapParser(flag, target), help);
    } else if constexpr (std::is_invocable_v<Target, double>) {
      option = app.add_option_function<double>(flag, target, help);
    } else {
      option = app.add_option(flag, target, help);
    }
    if (option->nonpositional()) option->allow_extra_args(false);
    return option->type_name(value_name)->group(name);
  }
  /// Calls `parser` for each occurrence of `flag`.
  void AddRepeatable(const char* flag, const char* value_name, const Parser& parser,
                     const char* help) const;
  static Parser WrapParser(const char* flag, const Parser& parser);

  CLI::App& app;
  std::string name = app.option_defaults()->get_group();
};

/// Returns a parser that assigns its text to `target` as a path.
OptionGroup::Parser MakePathParser(auto& target) {
  return [&target](const std::string& text) { target = std::filesystem::path(text); };
}

CLI::Validator MakeIntegerValidator(int min = 1, int max = std::numeric_limits<int>::max());
/// Unlike CLI::Range, it rejects NaN.
CLI::Validator MakeRangeValidator(double min, double max);

/// Adds the options of every subcommand that opens a model, and calls `execute` after parsing. With
/// `uses_sample_inputs`, --shape is also accepted for an artifact.
void AddModelOptions(CLI::App& app, ModelSubcommand& args, bool uses_sample_inputs,
                     std::function<void()> execute);

/// Accepts WEIGHTS after MODEL, for a subcommand that has no other positional argument.
void AddPositionalWeights(CLI::App& app, CompileOptions& options);

void AddServeSubcommand(CLI::App& root);

}  // namespace catamount::cli
