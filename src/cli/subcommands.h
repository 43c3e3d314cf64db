// The CLI's subcommands. Each prints its result, and reports failure by throwing Error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/model_argument.h"
#include "cli/result.h"
#include "server/options.h"

namespace catamount::cli {

/// The arguments of every subcommand that has a MODEL.
struct ModelSubcommand {
  ModelArgument model;
  bool json = false;
};

struct OutputSubcommand : ModelSubcommand {
  std::filesystem::path output;
};
struct CompileSubcommand : OutputSubcommand {};
struct ConvertSubcommand : OutputSubcommand {};

struct RunSubcommand : ModelSubcommand {
  std::vector<std::filesystem::path> inputs;
  std::filesystem::path output;  ///< Empty for none.
  int top = 5;
  bool recursive = false;  ///< Whether directories in `inputs` include their subdirectories.
  ResultFormat format = ResultFormat::kText;  ///< Unless `json` is set.
};

struct InspectSubcommand : ModelSubcommand {
  std::optional<std::filesystem::path> html;  ///< Empty for standard output.
  std::optional<std::string> dump_ir;  ///< The pass to print the graph after; empty for every pass.
  bool trace_rewrites = false;
};

struct VerifySubcommand : ModelSubcommand {
  double tolerance = 1e-4;
};

struct EvalSubcommand : ModelSubcommand {
  std::filesystem::path data;
  std::filesystem::path against;  ///< Empty for none.
};

/// The arguments of `bench` with a URL.
struct LoadArguments {
  std::vector<std::filesystem::path> images;
  std::optional<int> concurrency;
  std::optional<double> rate;
  std::optional<double> seconds;
  bool raw = false;
};

struct BenchSubcommand : ModelSubcommand {
  std::optional<int> runs;  ///< The default is as many as fit in two seconds.
  bool profile = false;
  LoadArguments load;
};

/// The inherited `model` holds the options that apply to all of `models`.
struct ServeSubcommand : ModelSubcommand {
  std::vector<std::string> models;  ///< Each is MODEL or NAME=MODEL.
  std::optional<int> threads;       ///< Per unpinned group.
  std::optional<std::filesystem::path> token_file;
  bool log_requests = false;
  server::ServiceOptions service;
  server::ListenerOptions listener;
};

struct CoresSubcommand {
  bool json = false;
};

void Execute(const CoresSubcommand& args);
void Execute(const CompileSubcommand& args);
void Execute(const ConvertSubcommand& args);
void Execute(const RunSubcommand& args);
void Execute(const InspectSubcommand& args);
void Execute(const VerifySubcommand& args);
void Execute(const EvalSubcommand& args);
void Execute(const BenchSubcommand& args);
/// Returns after SIGTERM or SIGINT, once all in-flight requests have completed.
void Execute(const ServeSubcommand& args);

}  // namespace catamount::cli
