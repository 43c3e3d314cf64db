#include "backends/partition.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "backends/cost_estimator.h"

namespace catamount {
namespace {

/// Assigns each layer to a back end and a segment. Segment indices cycle through the back ends,
/// from the target to the interpreter, and a layer joins the earliest valid segment of its back
/// end.
class BackendAssignment {
 public:
  using Segments = std::map<size_t, std::vector<const Node*>>;

  BackendAssignment(const Graph& graph, const Backend* backend) : graph_(graph) {
    for (; backend != nullptr; backend = backend->host()) backends_.push_back(backend);
    backends_.push_back(nullptr);
    for (const Node* input : graph.inputs()) input_symbols_.merge(GetNodeSymbols(*input));
    for (const Node& node : graph.nodes()) {
      if (!IsLayer(node)) continue;
      const bool is_static = GetDataDependentSymbols(node).empty();
      AssignLayer(node, is_static ? 0 : backends_.size() - 1,
                  is_static ? "" : "its size depends on the data");
    }
  }

  const Backend* GetBackend(size_t index) const { return backends_[index % backends_.size()]; }
  const std::string& GetReason(const Node& node) const { return choices_.at(&node).reason; }

  Segments GroupIntoSegments() const {
    Segments layers;
    std::unordered_map<const Node*, size_t> node_segments;
    std::map<std::string, size_t> symbol_segments;
    for (const Node& node : graph_.nodes()) {
      if (!IsLayer(node)) continue;
      size_t index = 0;
      for (const Value input : node.inputs()) index = std::max(index, node_segments[&input.node()]);
      // An attribute can use a size without reading the tensor that defines it.
      const std::set<std::string> data_dependent = GetDataDependentSymbols(node);
      for (const std::string& name : data_dependent) {
        const auto defined = symbol_segments.find(name);
        if (defined != symbol_segments.end()) index = std::max(index, defined->second);
      }
      while (index % backends_.size() != choices_.at(&node).backend) ++index;

      for (const std::string& name : data_dependent) symbol_segments.try_emplace(name, index);
      node_segments[&node] = index;
      layers[index].push_back(&node);
    }
    return layers;
  }

  /// Moves each device segment but the largest to the host, if its transfers cost more than its
  /// work.
  void MoveSmallSegmentsToHost(const CostEstimator& estimator) {
    if (backends_[0] == nullptr || backends_[0]->host() == nullptr) return;
    Segments segments = GroupIntoSegments();
    std::erase_if(segments,
                  [&](const auto& entry) { return GetBackend(entry.first) != backends_[0]; });
    if (segments.empty()) return;
    segments.erase(std::ranges::max_element(
        segments, {}, [&](const auto& entry) { return estimator.EstimateSeconds(entry.second); }));
    for (const auto& [index, layers] : segments) {
      if (estimator.EstimateSeconds(layers) >=
          backends_[0]->EstimateTransferSeconds(estimator.CountBoundaryBytes(layers)))
        continue;
      for (const Node* node : layers)
        AssignLayer(*node, 1, "the transfer would cost more than it saves");
    }
  }

 private:
  struct Choice {
    size_t backend = 0;
    std::string reason;
  };

  /// Assigns `node` to the first back end, from index `first` on, that supports it.
  void AssignLayer(const Node& node, size_t first, std::string reason) {
    for (; backends_[first] != nullptr; ++first) {
      std::string unsupported_reason = backends_[first]->GetUnsupportedReason(node);
      if (unsupported_reason.empty()) break;
      if (reason.empty()) reason = std::move(unsupported_reason);
    }
    choices_[&node] = {first, first == 0 ? "" : std::move(reason)};
  }

  std::set<std::string> GetDataDependentSymbols(const Node& node) const {
    std::set<std::string> names = GetNodeSymbols(node);
    std::erase_if(names, [&](const std::string& name) { return input_symbols_.contains(name); });
    return names;
  }

  const Graph& graph_;
  std::vector<const Backend*> backends_;
  std::set<std::string> input_symbols_;
  std::unordered_map<const Node*, Choice> choices_;
};

}  // namespace

std::map<Value, Slot> AssignInputSlots(const Graph& graph) {
  std::map<Value, Slot> slots;
  for (const Node* input : graph.inputs()) {
    slots.emplace(input->result(), static_cast<Slot>(slots.size()));
  }
  return slots;
}

Segment ExtractSegment(std::span<const Node* const> layers, std::map<Value, Slot>& slots) {
  Segment segment;
  std::unordered_map<const Node*, const Node*> copies;
  std::map<Value, Value> external_values;
  const auto map_operand = [&](Value value) {
    const Node& source = value.node();
    if (const auto copy = copies.find(&source); copy != copies.end()) {
      return copy->second->result(value.index());
    }
    const auto [entry, is_new] = external_values.try_emplace(value);
    if (is_new) {
      const bool is_constant = source.As<op::Constant>() != nullptr;
      if (!is_constant) segment.inputs.push_back(slots.at(value));
      Op op = is_constant ? source.op() : op::Input{value.type()};
      entry->second = segment.graph.Append(source.name(), std::move(op)).result();
    }
    return entry->second;
  };
  for (const Node* node : layers) {
    std::vector<Value> operands;
    operands.reserve(node->inputs().size());
    for (const Value input : node->inputs()) operands.push_back(map_operand(input));
    copies[node] = &segment.graph.Append(node->name(), node->op(), std::move(operands));
  }

  for (const Node* node : layers) {
    for (int i = 0; i < std::ssize(node->types()); ++i) {
      const auto is_external_user = [&](const Node* user) {
        return !copies.contains(user) && std::ranges::count(user->inputs(), node->result(i)) > 0;
      };
      if (std::ranges::none_of(node->users(), is_external_user)) continue;
      segment.graph.Append(node->name(), op::Output{}, {copies.at(node)->result(i)});
      slots.emplace(node->result(i), static_cast<Slot>(slots.size()));
    }
  }
  return segment;
}

Partition PartitionGraph(const Graph& graph, const Backend* backend) {
  std::map<Value, Slot> slots = AssignInputSlots(graph);
  Partition partition;
  const CostEstimator estimator(graph);
  BackendAssignment assignment(graph, backend);
  assignment.MoveSmallSegmentsToHost(estimator);
  for (const auto& [index, layers] : assignment.GroupIntoSegments()) {
    Segment& segment = partition.segments.emplace_back(ExtractSegment(layers, slots));
    segment.backend = assignment.GetBackend(index);
    segment.work = estimator.EstimateSeconds(layers);
    for (const Node* node : layers) segment.reasons.push_back(assignment.GetReason(*node));
  }
  for (const Node* output : graph.outputs()) {
    if (const auto* constant = output->input(0).As<op::Constant>()) {
      partition.outputs.emplace_back(*constant);
    } else {
      partition.outputs.emplace_back(slots.at(output->input(0)));
    }
  }
  return partition;
}

}  // namespace catamount
