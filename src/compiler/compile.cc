#include "catamount/compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "backends/fusion.h"
#include "backends/gpu/backend.h"
#include "backends/layers.h"
#include "backends/partition.h"
#include "base/check.h"
#include "base/option_names.h"
#include "compiler/activation.h"
#include "compiler/batch_analysis.h"
#include "compiler/precision.h"
#include "compiler/preprocessing_selector.h"
#include "compiler/task_inference.h"
#include "formats/import.h"
#include "image/labels.h"
#include "passes/simplify.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

/// Rejects an entry of CompileOptions::on_cpu that matches no layer, as it would have no effect.
void CheckOnCpuNames(const Graph& graph, const std::vector<std::string>& names) {
  auto layers = graph.nodes() | std::views::filter(IsLayer);
  std::set<std::string_view> kinds;
  for (const Node& node : layers) kinds.insert(GetLayerKind(node));
  for (const std::string& name : names) {
    const auto matches = [&](const Node& node) { return MatchesLayerName(node, name); };
    Check<InputError>(
        std::ranges::any_of(layers, matches),
        "{}: no layer has the name or kind '{}'; {} lists the names, and the kinds are: {}",
        kOnCpuOption, name, FrontEndText{"Model::Describe", "`inspect`", "describe()"},
        fmt::join(kinds, ", "));
  }
}

std::vector<std::string> LoadLabels(const CompileOptions& options) {
  const auto* file = std::get_if<std::filesystem::path>(&options.labels);
  return file == nullptr ? std::get<std::vector<std::string>>(options.labels) : ReadLabels(*file);
}

/// Whether the source model has independent rows at every batch size. A static graph cannot show
/// that, because it holds `arange(batch)` as a constant, so this imports with a dynamic batch size.
bool HasIndependentRowsAtAnySize(const std::filesystem::path& path, ImportOptions options) {
  options.forces_dynamic_batch = true;
  try {
    return HasIndependentRows(Import(path, options).graph);
  } catch (const ModelError&) {
    return false;  // A layer supports only the static batch size.
  }
}

/// Lists the segments of `graph` by device, with one line per fusion region.
std::string FormatFusionRegions(const Graph& graph, const Backend* backend) {
  std::string text;
  for (const Segment& segment : PartitionGraph(graph, backend).segments) {
    if (segment.backend == nullptr) continue;
    text += fmt::format("segment on {}:\n", segment.backend->device());
    for (const FusionRegion& region : segment.backend->FindFusionRegions(segment.graph)) {
      if (IsLayer(region.first())) text += EscapeControlCharacters("  " + ToString(region)) + '\n';
    }
  }
  return text;
}

}  // namespace

Model Compile(const std::filesystem::path& path, const CompileOptions& options) {
  // Validate the options first, because importing a large model takes seconds.
  const std::shared_ptr<const Backend> backend = ChooseBackend(options.targets, options.on_cpu);
  Check<InputError>(options.on_cpu.empty() || std::ranges::any_of(options.targets, gpu::IsTarget),
                    "{} needs a GPU as a target", kOnCpuOption);
  const CoreGroup group = ChooseGroup(options.cores, options.group);
  const std::string name = options.name.value_or(path.stem());
  CheckPrecisionOptions(options);
  SourceFileRecorder recorder;
  std::optional<Activation> activation;
  if (options.activation) activation = ParseEnum<Activation>(*options.activation, "activation");
  Artifact artifact = {.labels = LoadLabels(options),
                       .targets = options.targets,
                       .on_cpu = options.on_cpu,
                       .saves_plans = options.plans};
  const PreprocessingSelector preprocessing(options.preprocess);
  Check(!IsArtifact(path), "{} is compiled already; load it, or compile its source model",
        path.string());

  const ImportOptions import_options = {.shapes = options.shapes,
                                        .inputs = options.inputs,
                                        .outputs = options.outputs,
                                        .operators = options.operators,
                                        .weights = options.weights,
                                        .epoch = options.epoch,
                                        .mean = preprocessing.mean_file()};
  ImportedModel imported = Import(path, import_options);
  preprocessing.Store(imported.preprocess, artifact);
  artifact.sources = recorder.Finish();
  artifact.symbols_allowing_zero = std::move(imported.symbols_allowing_zero);
  Graph& graph = imported.graph;
  const ModelSignature signature = WithErrorContext(path.string(), [&] {
    artifact.independent_rows = HasIndependentRows(graph);
    artifact.any_batch = artifact.independent_rows && GetFixedBatchSize(graph) &&
                         !imported.has_traced_batch_size &&
                         HasIndependentRowsAtAnySize(path, import_options);
    if (options.observer.on_pass) options.observer.on_pass("import", ToString(graph));
    Simplify(graph, Rewriter(options.max_rewrites, options.observer));
    CheckOnCpuNames(graph, options.on_cpu);
    artifact.activation = ChooseActivation(graph, activation);
    artifact.is_task_inferred = !options.task;
    artifact.task =
        options.task ? *options.task : InferTask(graph, activation || !artifact.labels.empty());
    artifact.graph = std::make_shared<const Graph>(std::move(graph));
    return ModelSignature(artifact);
  });
  ApplyPrecision(options, signature, group.impl().thread_pool(), artifact);
  if (options.observer.on_pass) {
    options.observer.on_pass("fuse", FormatFusionRegions(*artifact.graph, backend.get()));
  }
  Model model(std::make_shared<Model::Impl>(std::move(artifact), backend, group, name));
  WithErrorContext(path.string(), [&] { model.impl().plan_cache().PlanIfStatic(); });
  return model;
}

}  // namespace catamount
