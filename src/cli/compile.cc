// `compile` and `convert`, which both write a model to a file.
#include <nlohmann/json.hpp>

#include "catamount/export.h"
#include "cli/print.h"
#include "cli/quantization.h"
#include "cli/segments.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

void WriteModel(const OutputSubcommand& args, OutputFormat format) {
  const bool is_artifact = format == OutputFormat::kArtifact;
  args.model.CheckOutput(args.output, format);
  const Model model = args.model.Open();
  if (is_artifact) {
    model.Save(args.output);
    PrintTaskHint(model);
  } else {
    ExportOnnx(model, args.output);
  }

  const uint64_t bytes = std::filesystem::file_size(args.output);
  const Description description = model.Describe();
  if (args.json) {
    Json json = {{is_artifact ? "artifact" : "onnx", args.output.string()}, {"bytes", bytes}};
    if (description.quantization) json["quantization"] = QuantizationToJson(description);
    if (is_artifact) json["segments"] = SegmentsToJson(description.segments);
    return PrintJson(json);
  }
  PrintTable(FormatQuantizationRows(description), "<<");
  PrintLine("wrote {} ({})", args.output.string(), FormatBytes(bytes));
  if (is_artifact) PrintPartitions(description.segments);
}

}  // namespace

void Execute(const CompileSubcommand& args) { WriteModel(args, OutputFormat::kArtifact); }
void Execute(const ConvertSubcommand& args) { WriteModel(args, OutputFormat::kOnnx); }

}  // namespace catamount::cli
