#include <functional>
#include <nlohmann/json.hpp>

#include "catamount/evaluate.h"
#include "cli/print.h"
#include "cli/progress.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

/// Opens --against. A source model is compiled in f32 with the preprocessing of `model`.
Model OpenComparisonModel(const EvalSubcommand& args, const Model& model) {
  const CompileOptions& options = args.model.options;
  const ModelArgument other = {args.against,
                               {.shapes = options.shapes,
                                .inputs = options.inputs,
                                .outputs = options.outputs,
                                .preprocess = model.Describe().preprocessing,
                                .cores = options.cores}};
  return other.Open();
}

Evaluation EvaluateWithProgress(const EvalSubcommand& args) {
  const Model model = args.model.Open();
  ProgressBar bar;
  EvaluateOptions options = {.progress = std::bind_front(&ProgressBar::Show, &bar)};
  if (!args.against.empty()) options.against = OpenComparisonModel(args, model);
  return Evaluate(model, args.data, options);
}

Json ToJson(const Evaluation& result) {
  Json json = {{"pictures", result.pictures},
               {"passed_over", result.passed_over},
               {"top1", result.accuracy.top1},
               {"top5", result.accuracy.top5}};
  if (result.against) {
    json["against"] = {{"top1", result.against->top1}, {"top5", result.against->top5}};
  }
  if (result.agreement) json["agreement"] = *result.agreement;
  return json;
}

void PrintReport(const EvalSubcommand& args, const Evaluation& result) {
  Table rows = {{"model", "top-1", "top-5"}};
  const auto add = [&](const std::filesystem::path& path, const Accuracy& accuracy) {
    rows.push_back(
        {path.string(), FormatPercent(accuracy.top1, 2), FormatPercent(accuracy.top5, 2)});
  };
  add(args.model.path, result.accuracy);
  if (result.against) add(args.against, *result.against);
  PrintTable(rows, "<>>");
  if (result.agreement) PrintLine("agreement: {}", FormatPercent(*result.agreement, 2));
  PrintLine("images: {}", result.pictures);
  if (result.passed_over > 0) PrintLine("skipped (hidden or not images): {}", result.passed_over);
}

}  // namespace

void Execute(const EvalSubcommand& args) {
  const Evaluation result = EvaluateWithProgress(args);
  if (args.json) return PrintJson(ToJson(result));
  PrintReport(args, result);
}

}  // namespace catamount::cli
