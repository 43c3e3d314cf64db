#include "catamount/verify.h"

#include <nlohmann/json.hpp>

#include "cli/print.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

Json ToJson(const Deviation& deviation) {
  return {{"name", deviation.name}, {"error", deviation.error}};
}

Json ToJson(const Verification& result) {
  Json outputs = Json::array();
  for (const Deviation& output : result.outputs) outputs.push_back(ToJson(output));
  Json layers = Json::array();
  for (const LayerDeviation& layer : result.layers) {
    layers.push_back({{"name", layer.name},
                      {"kinds", layer.kinds},
                      {"precision", layer.precision},
                      {"error", layer.error},
                      {"limit", layer.limit}});
  }
  return {
      {"passed", !result.first_difference},
      {"tolerance", result.tolerance},
      {"outputs", outputs},
      {"layers", layers},
      {"first_difference", result.first_difference ? ToJson(*result.first_difference) : Json()}};
}

void PrintReport(const Verification& result) {
  Table layers = {{"layer", "operators", "precision", "error", "limit", ""}};
  for (const LayerDeviation& layer : result.layers) {
    layers.push_back({layer.name, layer.kinds, layer.precision, fmt::format("{:.1e}", layer.error),
                      fmt::format("{:.1e}", layer.limit),
                      layer.error > layer.limit ? "FAILED" : ""});
  }
  PrintTable(layers, "<<<>><");
  PrintLine("");
  Table rows = {{"output", "relative RMS error"}};
  for (const Deviation& output : result.outputs) {
    rows.push_back({output.name, fmt::format("{:.1e}", output.error)});
  }
  PrintTable(rows, "<>");
  if (!result.first_difference) PrintLine("every layer matches the reference");
}

}  // namespace

void Execute(const VerifySubcommand& args) {
  const Model model = args.model.Open();
  const Verification result =
      Verify(model, model.SampleInputs(args.model.options.shapes), args.tolerance);
  if (args.json) {
    PrintJson(ToJson(result));
  } else {
    PrintReport(result);
  }
  if (const auto& first = result.first_difference) {
    Fail("'{}' is the first layer that differs from the reference, by {:.1e}", first->name,
         first->error);
  }
}

}  // namespace catamount::cli
