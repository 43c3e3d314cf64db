#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <variant>

#include "base/atomic_file.h"
#include "cli/print.h"
#include "cli/quantization.h"
#include "cli/report.h"
#include "cli/segments.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

Json ToJson(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = Json::array();
    for (const Extent& extent : tensor.shape) {
      std::visit([&](const auto& value) { shape.push_back(value); }, extent);
    }
    list.push_back({{"name", tensor.name}, {"dtype", ToString(tensor.dtype)}, {"shape", shape}});
  }
  return list;
}

Json ToJson(const Model& model, const Description& description) {
  return {{"inputs", ToJson(model.inputs())},
          {"outputs", ToJson(model.outputs())},
          {"any_batch", description.any_batch},
          {"target", description.target},
          {"stored_plans", description.stored_plans},
          {"weight_bytes", description.weight_bytes},
          {"operators", description.operators},
          {"preprocessing", description.preprocessing},
          {"task", ToString(model.task())},
          {"classifier", model.IsClassifier()},
          {"labels", description.labels},
          {"activation", description.activation},
          {"quantization", QuantizationToJson(description)},
          {"segments", SegmentsToJson(description.segments)}};
}

std::string FormatSignature(const TensorInfo& tensor) {
  std::vector<std::string> dims;
  dims.reserve(tensor.shape.size());
  for (const Extent& extent : tensor.shape) {
    dims.push_back(std::visit([](const auto& value) { return fmt::to_string(value); }, extent));
  }
  return fmt::format("{}: {}[{}]", tensor.name, ToString(tensor.dtype), fmt::join(dims, ", "));
}

std::string JoinOrNone(const std::vector<std::string>& items) {
  return items.empty() ? "none" : fmt::to_string(fmt::join(items, " "));
}

Table BuildSummaryTable(const Model& model, const Description& description) {
  Table rows;
  for (const TensorInfo& input : model.inputs()) rows.push_back({"input", FormatSignature(input)});
  for (const TensorInfo& output : model.outputs())
    rows.push_back({"output", FormatSignature(output)});
  if (description.any_batch) rows.push_back({"batch", "any size"});
  rows.push_back({"target", description.target});
  rows.push_back({"stored plans", JoinOrNone(description.stored_plans)});
  rows.push_back({"weights", FormatBytes(description.weight_bytes)});
  if (!description.operators.empty())
    rows.push_back({"needs operators", JoinOrNone(description.operators)});

  std::vector<std::string> settings;
  settings.reserve(description.preprocessing.size());
  for (const auto& [key, value] : description.preprocessing) {
    settings.push_back(fmt::format("{}={}", key, value));
  }
  rows.push_back({"preprocessing", JoinOrNone(settings)});
  rows.push_back(
      {"task", fmt::format("{}{}", ToString(model.task()),
                           model.IsTaskAmbiguous() ? " (--task classify ranks its scores)" : "")});
  if (model.IsClassifier()) {
    rows.push_back(
        {"labels", description.labels > 0 ? std::to_string(description.labels) : "none"});
    rows.push_back({"activation", description.activation});
  }
  for (const auto& row : FormatQuantizationRows(description)) rows.push_back(row);
  return rows;
}

/// Inspection never runs custom operators, so an artifact that needs them gets placeholders.
Model OpenForInspection(ModelArgument model) {
  if (IsArtifact(model.path)) {
    for (const std::string& name : NeededOperators(model.path)) {
      model.options.operators[name].run = [](const auto& inputs, const auto&) { return inputs; };
    }
  }
  return model.Open();
}

void WriteReport(const ModelArgument& argument, const std::filesystem::path& path) {
  if (!path.empty()) argument.CheckOutput(path, OutputFormat::kHtml);
  const Model model = OpenForInspection(argument);
  const std::string page = RenderReportPage(model, model.SampleInputs(argument.options.shapes),
                                            BuildSummaryTable(model, model.Describe()));
  if (path.empty()) return fmt::print("{}", page);
  AtomicFile file(path, OutputFormat::kHtml);
  file.Write(0, std::as_bytes(std::span(page)));
  file.Commit();
  PrintLine("wrote {} ({})", path.string(), FormatBytes(page.size()));
}

/// Compiles the model, and prints the IR dumps and the rewrite trace that `args` requests.
void PrintCompilerTrace(const InspectSubcommand& args) {
  ModelArgument model = args.model;
  model.source_only_flags.emplace_back(args.dump_ir ? "--dump-ir" : "--trace-rewrites");
  const std::string requested = args.dump_ir.value_or("");
  std::vector<std::string> passes;
  model.options.observer.on_pass = [&](std::string_view pass, std::string_view ir) {
    passes.emplace_back(pass);
    if (args.dump_ir == "" || pass == requested) fmt::print("# after {}\n{}", pass, ir);
  };
  model.options.observer.on_rewrite = [&](const RewriteInfo& info) {
    if (!args.trace_rewrites) return;
    PrintLine("rewrite {}: {} {} '{}'", info.number, info.pass, info.rule, info.layer);
  };
  model.Open();
  Check<UsageError>(requested.empty() || std::ranges::count(passes, requested) > 0,
                    "--dump-ir: no pass '{}' ran; expected one of {}", requested,
                    fmt::join(passes, ", "));
}

}  // namespace

void Execute(const InspectSubcommand& args) {
  const bool traces = args.dump_ir || args.trace_rewrites;
  Check<UsageError>(
      std::ranges::count(std::array{args.json, args.html.has_value(), traces}, true) <= 1,
      "give only one of --json, --html and --dump-ir or --trace-rewrites");
  if (traces) return PrintCompilerTrace(args);
  if (args.html) return WriteReport(args.model, *args.html);

  ModelArgument argument = args.model;
  if (!argument.options.shapes.empty()) argument.source_only_flags.emplace_back("--shape");
  const Model model = OpenForInspection(argument);
  const Description description = model.Describe();
  if (args.json) return PrintJson(ToJson(model, description));
  PrintTable(BuildSummaryTable(model, description), "<<");
  PrintPartitions(description.segments);
  PrintLayers(description.segments);
}

}  // namespace catamount::cli
