#include <unistd.h>

#include <optional>
#include <set>
#include <utility>

#include "cli/input_files.h"
#include "cli/npz.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/remote.h"
#include "cli/result_printer.h"
#include "cli/run_files.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

void CheckOutputFile(const RunSubcommand& args, const InputFiles& files) {
  Check<UsageError>(!IsRemote(args.model), "-o cannot be used with a URL");
  args.model.CheckOutput(args.output, OutputFormat::kNpz, files.paths);
  std::set<std::string_view> names;
  for (const std::string& name : files.names) {
    Check<UsageError>(names.insert(name).second,
                      "-o names each array after its input file, but two are named {}", name);
  }
}

/// Writes each result to standard output, standard error and the -o archive.
class ResultWriter {
 public:
  /// With `is_multi_input`, results are labelled by input. Otherwise an input's error is fatal.
  ResultWriter(const RunSubcommand& args, std::span<const std::string> names, bool is_multi_input)
      : names_(names),
        input_count_(std::ssize(names)),
        is_multi_input_(is_multi_input),
        printer_(args.json ? ResultFormat::kJson : args.format, is_multi_input) {
    if (!args.output.empty()) archive_.emplace(args.output);
  }

  void Add(const Result& result) {
    const bool failed = !result.error.empty();
    Check<Error>(is_multi_input_ || !failed, "{}", result.error);
    if (failed || shares_terminal_) bar_.Clear();
    printer_.Add(result);
    FlushOutput();
    if (failed) {
      PrintError(result.error);
      ++failure_count_;
    } else if (archive_) {
      const std::string prefix = is_multi_input_ ? names_[done_count_] + "/" : "";
      for (size_t i = 0; i < result.outputs.size(); ++i) {
        archive_->Add(prefix + result.output_names[i], result.outputs[i]);
      }
    }
    if (++done_count_ < input_count_) bar_.Show("running", done_count_, input_count_);
  }

  void Finish(const InputFiles& files) {
    bar_.Clear();
    printer_.Finish();
    FlushOutput();
    ReportSkippedFiles(files);
    if (archive_ && !archive_->empty()) archive_->Commit();
    Check<Error>(failure_count_ == 0, "{} of {} inputs failed", failure_count_, input_count_);
  }

 private:
  std::span<const std::string> names_;
  int64_t input_count_;
  bool is_multi_input_;
  ResultPrinter printer_;
  ProgressBar bar_;
  bool shares_terminal_ = isatty(STDOUT_FILENO) != 0;
  std::optional<NpzWriter> archive_;
  int64_t done_count_ = 0;
  int64_t failure_count_ = 0;
};

}  // namespace

void Execute(const RunSubcommand& args) {
  Check<UsageError>(!args.json || args.format == ResultFormat::kText,
                    "give only one of --json, --jsonl and --csv");
  const InputFiles inputs = FindInputFiles(args.inputs, args.recursive);
  const std::vector<std::filesystem::path>& files = inputs.paths;
  if (!args.output.empty()) CheckOutputFile(args, inputs);
  // A directory gives the same output format for one image as for many.
  ResultWriter writer(args, inputs.names, args.inputs.size() > 1 || files != args.inputs);
  if (IsRemote(args.model)) {
    Check<UsageError>(!args.model.options.task,
                      "--task cannot be used with a URL; pass it to serve");
    RunRemoteFiles(args.model, files, args.top, [&](const Result& result) { writer.Add(result); });
  } else {
    const Model model = args.model.Open();
    bool has_printed_hint = false;
    RunFiles(model, files, args.top, [&](const Result& result) {
      if (result.error.empty() && !std::exchange(has_printed_hint, true)) PrintTaskHint(model);
      writer.Add(result);
    });
  }
  writer.Finish(inputs);
}

}  // namespace catamount::cli
