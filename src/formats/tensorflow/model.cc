#include "formats/tensorflow/model.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "base/check.h"
#include "base/file.h"
#include "base/option_names.h"

namespace catamount::tensorflow {
namespace {

void ParseMessage(const std::filesystem::path& path, google::protobuf::MessageLite& message) {
  const MappedFile file(path);
  const std::string_view bytes = file.text();
  Check(bytes.size() <= std::numeric_limits<int>::max(),
        "the TensorFlow graph exceeds the limit of 2 GiB");
  Check(message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
        "the TensorFlow graph is truncated or corrupt");
}

/// Returns the only meta graph, or else the one that TensorFlow Serving would load.
schema::MetaGraph& SelectServingGraph(schema::SavedModel& saved) {
  Check(!saved.graphs().empty(), "the SavedModel contains no graph");
  for (schema::MetaGraph& graph : *saved.mutable_graphs()) {
    const auto& tags = graph.description().tags();
    if (saved.graphs_size() == 1 || (tags.size() == 1 && tags[0] == "serve")) return graph;
  }
  Fail("none of the SavedModel's {} graphs has 'serve' as its only tag", saved.graphs_size());
}

const schema::Signature& SelectSignature(const schema::MetaGraph& graph, bool is_cut) {
  const schema::Signature* last = nullptr;
  std::vector<std::string> names;
  for (const auto& entry : graph.signatures()) {
    if (entry.name() == "serving_default") return entry.signature();
    if (entry.name().starts_with("__saved_model_")) continue;  // Initialization and training.
    names.push_back(entry.name());
    last = &entry.signature();
  }
  if (names.size() == 1) return *last;
  if (is_cut) return schema::Signature::default_instance();
  Check(!names.empty(), "the SavedModel has no signature; save it with one, or specify {}",
        kOutputsOption);
  std::ranges::sort(names);
  Fail(
      "none of the signatures ({}) is named 'serving_default'; save the one to run under that "
      "name, or specify {}",
      fmt::join(names, ", "), kOutputsOption);
}

/// Returns the nodes without data or control consumers, except for sources and side effects.
TensorNames FindOutputNodes(const schema::Graph& graph) {
  const auto get_producer = [](const std::string& input) {
    return Port::Parse(input.substr(input.starts_with('^') ? 1 : 0)).operation;
  };
  std::set<std::string> consumed;
  std::set<std::string> switches;
  for (const schema::Node& node : graph.nodes()) {
    if (IsSwitch(node.op())) switches.insert(node.name());
    for (const std::string& input : node.inputs()) consumed.insert(get_producer(input));
  }
  TensorNames outputs;
  for (const schema::Node& node : graph.nodes()) {
    if (consumed.contains(node.name()) || node.inputs().empty() || node.inputs(0).starts_with('^'))
      continue;
    const std::string& op = node.op();
    const bool is_branch =
        IsSwitch(op) || (op == "Identity" && switches.contains(get_producer(node.inputs(0))));
    const bool has_side_effect =
        op == "Assert" || op.starts_with("Assign") || op.starts_with("Save");
    if (!is_branch && !has_side_effect) outputs.push_back(node.name());
  }
  return outputs;
}

}  // namespace

Model ReadSavedModel(const std::filesystem::path& path, const ImportOptions& options) {
  schema::SavedModel saved;
  ParseMessage(path, saved);
  auto meta_graph = std::make_unique<const schema::MetaGraph>(std::move(SelectServingGraph(saved)));
  FlatGraph flat_graph =
      InlineFunctions(*meta_graph, SelectSignature(*meta_graph, !options.outputs.empty()));
  Variables variables(flat_graph, meta_graph->saver().path_tensor(),
                      path.parent_path() / "variables" / "variables");
  return {std::move(meta_graph), std::move(flat_graph), std::move(variables)};
}

Model ReadFrozenGraph(const std::filesystem::path& path) {
  auto meta_graph = std::make_unique<schema::MetaGraph>();
  ParseMessage(path, *meta_graph->mutable_graph());
  FlatGraph flat_graph = InlineFunctions(*meta_graph, schema::Signature::default_instance());
  flat_graph.outputs = FindOutputNodes(meta_graph->graph());
  return {std::move(meta_graph), std::move(flat_graph)};
}

}  // namespace catamount::tensorflow
