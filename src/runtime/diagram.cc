#include "catamount/diagram.h"

#include <algorithm>
#include <unordered_map>

#include "backends/partition.h"
#include "graph/interpreter.h"
#include "runtime/model_impl.h"

namespace catamount {
namespace {

/// Builds the diagram's nodes, tracing values across segments.
class DiagramBuilder {
 public:
  DiagramBuilder(const Graph& graph, std::span<const Tensor> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Node& input = *graph.inputs()[i];
      MatchType(input.types()[0], inputs[i], bindings_);
      writers_.push_back(Add({.layer = DescribeBoundary(input, "input", input.types()[0]),
                              .output_bytes = std::ssize(inputs[i].bytes())}));
    }
  }

  void AddSegment(const Segment& segment, const SegmentInfo& info) {
    std::unordered_map<const Node*, int> index;
    for (size_t i = 0; i < segment.inputs.size(); ++i) {
      index[segment.graph.inputs()[i]] = writers_[segment.inputs[i]];
    }
    auto layer = info.layers.begin();
    for (const Node& node : segment.graph.nodes()) {
      if (!IsLayer(node)) continue;
      DiagramNode diagram_node = {*layer++, info.backend};
      for (const Value input : node.inputs()) {
        if (input.As<op::Constant>() != nullptr) {
          diagram_node.weight_bytes += GetByteSize(input);
        } else if (std::ranges::count(diagram_node.reads, index.at(&input.node())) == 0) {
          diagram_node.reads.push_back(index.at(&input.node()));
        }
      }
      for (const TensorType& type : node.types())
        diagram_node.output_bytes += CountBoundBytes(type);
      index[&node] = Add(std::move(diagram_node));
    }
    for (const Node* output : segment.graph.outputs()) {
      writers_.push_back(index.at(&output->input(0).node()));
    }
  }

  /// `slot` is null for a constant output.
  void AddOutput(const Node& output, const Slot* slot) {
    DiagramNode diagram_node = {DescribeBoundary(output, "output", output.input(0).type())};
    if (slot != nullptr) diagram_node.reads = {writers_[*slot]};
    Add(std::move(diagram_node));
  }

  std::vector<DiagramNode> Finish() && {
    std::vector<int64_t> freed_after(nodes_.size());
    for (size_t i = 0; i < nodes_.size(); ++i) {
      freed_after[last_readers_[i]] += nodes_[i].output_bytes;
    }
    int64_t live = 0;
    for (size_t i = 0; i < nodes_.size(); ++i) {
      nodes_[i].live_bytes = live += nodes_[i].output_bytes;
      live -= freed_after[i];
    }
    return std::move(nodes_);
  }

 private:
  static LayerInfo DescribeBoundary(const Node& node, std::string kind, const TensorType& type) {
    return {.name = node.name(), .kind = std::move(kind), .type = ToString(type)};
  }

  int64_t CountBoundBytes(const TensorType& type) const {
    const Dims dims = Substitute(type.dims, bindings_);
    return IsStatic(dims) ? ComputeProduct(dims).number() * static_cast<int64_t>(SizeOf(type.dtype))
                          : 0;
  }

  int Add(DiagramNode node) {
    const auto index = static_cast<int>(nodes_.size());
    for (const int source : node.reads) last_readers_[source] = index;
    last_readers_.push_back(index);
    nodes_.push_back(std::move(node));
    return index;
  }

  Bindings bindings_;
  std::vector<DiagramNode> nodes_;
  std::vector<int> last_readers_;  ///< For each node.
  std::vector<int> writers_;       ///< For each slot.
};

}  // namespace

Diagram DiagramOf(const Model& model, const NamedTensors& inputs) {
  const Graph& graph = model.impl().graph();
  PlanCache& plan_cache = model.impl().plan_cache();
  const Partition partition = PartitionGraph(graph, plan_cache.backend().get());
  const std::vector<SegmentInfo> infos = model.Describe().segments;

  DiagramBuilder builder(graph, model.impl().OrderInputs(inputs));
  for (size_t i = 0; i < infos.size(); ++i) builder.AddSegment(partition.segments[i], infos[i]);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    builder.AddOutput(*graph.outputs()[i], std::get_if<Slot>(&partition.outputs[i]));
  }
  Diagram diagram = {std::move(builder).Finish()};
  for (const auto& [key, data] : plan_cache.PackedWeights()) {
    diagram.packed_bytes += static_cast<int64_t>(data.size());
  }
  return diagram;
}

}  // namespace catamount
