// The CLI's entry point: its subcommands' own options, and the exit status.

#include <cstdio>
#include <exception>
#include <memory>
#include <new>
#include <string>

#include "base/check.h"
#include "base/option_names.h"
#include "base/output_guard.h"
#include "cli/argument_parser.h"
#include "cli/print.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsageError = 2;

void AddOptions(const OptionGroup& group, CompileSubcommand& args) {
  AddPositionalWeights(group.app, args.model.options);
  group.Add("-o", "OUT.catm", args.output, "The artifact to write")->required();
}

void AddOptions(const OptionGroup& group, ConvertSubcommand& args) {
  AddPositionalWeights(group.app, args.model.options);
  group.Add("-o", "OUT.onnx", args.output, "The ONNX file to write")->required();
}

void AddOptions(const OptionGroup& group, RunSubcommand& args) {
  group.Add("INPUT", "", args.inputs, "Images, directories, .npy or .npz files; - for stdin")
      ->required();
  group.app.add_flag("--recursive", args.recursive, "Include the subdirectories of each directory");
  group.Add("-o", "OUT.npz", args.output, "Save the outputs");
  group.Add("--top", "N", args.top, "Classes to print; the default is 5")
      ->check(MakeIntegerValidator());
  const auto add_format = [&](const char* flag, ResultFormat format, const char* help) {
    return group.app.add_flag_callback(flag, [&args, format] { args.format = format; }, help);
  };
  add_format("--jsonl", ResultFormat::kJsonLines, "Print one line of JSON per result");
  add_format("--csv", ResultFormat::kCsv, "Print CSV")->excludes("--jsonl");
}

void AddOptions(const OptionGroup& group, InspectSubcommand& args) {
  group.Add("--html", "[FILE]", MakePathParser(args.html), "Write or print an HTML report")
      ->expected(0, 1);
  const auto store_pass = [&args](const std::string& pass) { args.dump_ir = pass; };
  group.Add("--dump-ir", "[PASS]", store_pass, "Print the graph after each pass, or after PASS")
      ->expected(0, 1);
  group.app.add_flag("--trace-rewrites", args.trace_rewrites,
                     "Print the pass, rule and node of each rewrite");
}

void AddOptions(const OptionGroup& group, VerifySubcommand& args) {
  group.Add("--tolerance", "T", args.tolerance, "Relative RMS error; the default is 1e-4")
      ->check(MakeRangeValidator(0, 1));
}

void AddOptions(const OptionGroup& group, EvalSubcommand& args) {
  group.Add("DATA", "", args.data, "A directory with val_map.txt or a subdirectory per class")
      ->required();
  group.Add("--against", "OTHER", args.against, "A second model, to measure top-1 agreement with");
}

void AddOptions(const OptionGroup& group, BenchSubcommand& args) {
  group.Add("--runs", "N", args.runs, "Timed runs; by default it runs for two seconds")
      ->check(MakeIntegerValidator());
  group.app.add_flag("--profile", args.profile, "Also print the time of each layer");
  const OptionGroup remote = {group.app, "With a URL as MODEL"};
  remote.Add("--image", "FILE", args.load.images, "An image or a directory to send; repeatable");
  remote.Add("--concurrency", "N", args.load.concurrency, "The limit on in-flight requests")
      ->check(MakeIntegerValidator());
  remote.Add("--rate", "R", args.load.rate, "Requests per second; the default is closed-loop")
      ->check(MakeRangeValidator(0.001, 1e6));
  remote.Add("--seconds", "S", args.load.seconds, "The duration; the default is 10")
      ->check(MakeRangeValidator(0.001, 1e6));
  group.app.add_flag("--raw", args.load.raw, "Send each image as the body, not as multipart")
      ->group(remote.name);
}

/// Adds a subcommand that takes one MODEL.
template <class Subcommand>
void AddSubcommand(CLI::App& root, const char* name, const char* summary, const char* example) {
  constexpr bool kUsesSampleInputs = std::is_same_v<Subcommand, InspectSubcommand> ||
                                     std::is_same_v<Subcommand, VerifySubcommand> ||
                                     std::is_same_v<Subcommand, BenchSubcommand>;
  const auto args = std::make_shared<Subcommand>();
  const OptionGroup group = {*root.add_subcommand(name, summary)};
  group.app.footer(fmt::format("Example:\n  catamount {} {}", name, example));
  group.Add("MODEL", "", args->model.path, "A source model, or an artifact (.catm)")->required();
  AddOptions(group, *args);
  AddModelOptions(group.app, *args, kUsesSampleInputs, [args] { Execute(*args); });
}

void AddCoresSubcommand(CLI::App& root) {
  const auto args = std::make_shared<CoresSubcommand>();
  CLI::App* app = root.add_subcommand("cores", "Show the CPU topology, core leases and load");
  app->footer("Example:\n  catamount cores --json");
  app->add_flag("--json", args->json, "Print JSON");
  app->callback([args] { Execute(*args); });
}

void AddSubcommands(CLI::App& root) {
  AddSubcommand<CompileSubcommand>(
      root, "compile", "Compile a model into one artifact",
      "resnet50.onnx -o resnet50.catm --preprocess torchvision --labels labels.txt");
  AddSubcommand<ConvertSubcommand>(root, "convert", "Export a model as ONNX",
                                   "deploy.prototxt model.caffemodel -o model.onnx");
  AddSubcommand<RunSubcommand>(root, "run", "Run a model, local or at a URL, on images or arrays",
                               "resnet50.catm photos/ --top 3 --csv");
  AddSubcommand<InspectSubcommand>(root, "inspect", "Show a model's inputs, outputs and layers",
                                   "resnet50.catm --html report.html");
  AddSubcommand<VerifySubcommand>(root, "verify", "Compare a model with the reference interpreter",
                                  "resnet50.catm --shape input=3x3x224x224");
  AddSubcommand<EvalSubcommand>(root, "eval", "Measure top-1 and top-5 accuracy",
                                "int8.catm val/ --against resnet50.onnx");
  AddSubcommand<BenchSubcommand>(root, "bench", "Measure latency and throughput, local or at a URL",
                                 "resnet50.catm --cores 1 --profile");
  AddServeSubcommand(root);
  AddCoresSubcommand(root);
}

void ParseAndExecute(int argc, char** argv) {
  CLI::App app("Compiles, runs and serves trained vision models.", "catamount");
  app.set_version_flag("--version", "catamount " CATAMOUNT_VERSION);
  app.footer("'catamount SUBCOMMAND --help' shows its options and an example.");
  app.require_subcommand(0, 1);
  AddSubcommands(app);
  try {
    app.parse(argc, argv);
    Check<UsageError>(!app.get_subcommands().empty(), "expected a subcommand; see --help");
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto subcommands = app.get_subcommands();
    Fail<UsageError>("{}; see 'catamount {}--help'", error.what(),
                     subcommands.empty() ? "" : subcommands.front()->get_name() + " ");
  }
  FlushOutput();
}

int ReportError(const char* message, int status) {
  std::fflush(stdout);
  PrintError(message);
  return status;
}

}  // namespace
}  // namespace catamount::cli

int main(int argc, char** argv) {
  namespace cli = catamount::cli;
  catamount::SetFrontEnd(catamount::FrontEnd::kCli);
  try {
    cli::ParseAndExecute(argc, argv);
    return 0;
  } catch (const cli::UsageError& error) {
    return cli::ReportError(error.what(), cli::kExitUsageError);
  } catch (const catamount::OverwriteError& error) {
    return cli::ReportError(error.what(), cli::kExitUsageError);
  } catch (const std::bad_alloc&) {
    return cli::ReportError("out of memory", cli::kExitFailure);
  } catch (const std::exception& error) {
    return cli::ReportError(error.what(), cli::kExitFailure);
  }
}
