#include "formats/flat_source.h"

#include <utility>

#include "base/check.h"
#include "formats/custom_layer.h"
#include "formats/map_to_vector.h"
#include "graph/custom_operators.h"

namespace catamount {

Value TensorTable::GetValue(const std::string& name) const {
  Check(!IsDead(name), "the tensor '{}' is in a branch that is not taken", name);
  const auto found = entries_.find(name);
  Check(found != entries_.end() && found->second.value.has_value(),
        "the tensor '{}' does not exist, or is an output that is not supported", name);
  return *found->second.value;
}

void FlatSource::CheckSupported(const NodeOrder& order, const Operators& custom_operators) const {
  CheckNodesSupported(order.nodes, custom_operators);
}

std::vector<Value> FlatSource::Lower(const NodeOrder& order,
                                     const std::map<std::string, Value>& inputs,
                                     const TensorNames& outputs, ImportContext& context) const {
  TensorTable tensors;
  for (const auto& [name, value] : inputs) tensors.Define(name, value);
  for (std::span nodes(order.nodes); !nodes.empty(); nodes = nodes.subspan(1)) {
    const size_t node = nodes.front();
    const std::string label =
        fmt::format("{} '{}' ({})", node_term(), topology().nodes[node].name, GetNodeType(node));
    if (WithErrorContext(label, [&] { return LowerControlFlow(node, tensors, context); })) continue;
    // In a graph with branches, only now is it known that the node is live.
    if (!IsSupported(node) &&
        !context.operators.contains(ResolveCustomType(node, context.operators))) {
      CheckNodesSupported(nodes, context.operators);
    }
    WithErrorContext(label, [&] { LowerAndDefine(node, tensors, context); });
  }
  return MapToVector(outputs, [&](const std::string& name) { return tensors.GetValue(name); });
}

std::string FlatSource::ResolveCustomType(size_t node, const Operators& custom_operators) const {
  const bool uses_node_type = !custom_operators.contains(GetCustomType(node)) &&
                              custom_operators.contains(GetNodeType(node));
  return uses_node_type ? GetNodeType(node) : GetCustomType(node);
}

void FlatSource::CheckNodesSupported(std::span<const size_t> nodes,
                                     const Operators& custom_operators) const {
  std::map<std::string, int> unsupported_counts;
  for (const size_t node : nodes) {
    if (IsSupported(node)) continue;
    const std::string type = ResolveCustomType(node, custom_operators);
    if (!custom_operators.contains(type)) ++unsupported_counts[type];
  }
  if (!unsupported_counts.empty()) FailUnsupported(unsupported_counts);
}

OptionalValues FlatSource::LowerCustomNode(size_t node, OptionalValues inputs,
                                           ImportContext& context) const {
  const std::string type = ResolveCustomType(node, context.operators);
  const CustomLayer layer{type, topology().nodes[node].name, GetCustomAttributes(node)};
  const std::vector<Value> outputs =
      LowerCustom({layer, std::move(inputs), GetMinOutputCount(node)},
                  *FindOperator(context.operators, type, false), context.graph,
                  context.constant_folder, context.symbols);
  return {outputs.begin(), outputs.end()};
}

void FlatSource::LowerAndDefine(size_t node, TensorTable& tensors, ImportContext& context) const {
  const NodeConnections& connections = topology().nodes[node];
  OptionalValues inputs;
  for (const std::string& name : connections.inputs) {
    inputs.push_back(name.empty() ? std::nullopt : std::optional(tensors.GetValue(name)));
  }
  Builder builder = Builder::ForImport(context.graph);
  builder.set_name(connections.name);
  const size_t output_count = connections.outputs.size();
  const OptionalValues outputs = IsSupported(node)
                                     ? LowerNode(node,
                                                 {connections.inputs, inputs, output_count,
                                                  context.constant_folder, context.symbols},
                                                 builder, context)
                                     : LowerCustomNode(node, inputs, context);
  for (size_t i = 0; i < output_count; ++i) {
    const size_t index = GetOutputIndex(node, i);
    tensors.Define(connections.outputs[i], index < outputs.size() ? outputs[index] : std::nullopt);
  }
}

}  // namespace catamount
