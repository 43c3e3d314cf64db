#include "formats/tensorflow/source.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <utility>

#include "base/check.h"
#include "formats/flat_source.h"
#include "formats/tensorflow/node_context.h"
#include "formats/tensorflow/stored_tensor.h"
#include "graph/interpreter.h"

namespace catamount::tensorflow {
namespace {

bool IsPlaceholder(const Operation& operation) { return operation.op == "Placeholder"; }

/// A file does not list a node's outputs. Each node therefore gets its first output, and any others
/// that a node consumes or that `cut_tensors` names.
std::vector<NodeConnections> ConnectNodes(const std::vector<Operation>& operations,
                                          const TensorNames& cut_tensors) {
  std::vector<NodeConnections> nodes;
  std::unordered_map<std::string_view, size_t> indices;
  std::set<std::string> consumed(cut_tensors.begin(), cut_tensors.end());
  for (const Operation& operation : operations) {
    indices[operation.name] = nodes.size();
    NodeConnections& node = nodes.emplace_back(NodeConnections{operation.name});
    if (!IsPlaceholder(operation)) node.outputs = {operation.name};
    // Without its back edge, a loop is reported as unsupported and not as a cycle.
    if (operation.op == "NextIteration") continue;
    node.inputs = operation.inputs;
    node.control_inputs = operation.control_inputs;
    consumed.insert(node.inputs.begin(), node.inputs.end());
    consumed.insert(node.control_inputs.begin(), node.control_inputs.end());
  }
  for (const std::string& tensor : consumed) {
    if (indices.contains(tensor)) continue;
    const auto producer = indices.find(Port::Parse(tensor).operation);
    if (producer == indices.end() || IsPlaceholder(operations[producer->second])) continue;
    nodes[producer->second].outputs.push_back(tensor);
  }
  return nodes;
}

DeclaredType ReadPlaceholderType(const schema::Node& node, int producer_version) {
  DeclaredType type{ToStoredType(GetAttributeOrEmpty(node, "dtype").element()).interface_dtype()};
  const schema::Attribute& shape = GetAttributeOrEmpty(node, "shape");
  // Before GraphDef version 22, an empty shape meant an unknown rank. Freezing drops the version.
  if (shape.has_shape() && (producer_version >= 22 || !shape.shape().axes().empty())) {
    type.axes = ReadDeclaredAxes(shape.shape());
  }
  const auto& inferred = GetAttributeOrEmpty(node, "_output_shapes").list().shapes();
  if (!type.axes && !inferred.empty()) type.axes = ReadDeclaredAxes(inferred[0]);
  return type;
}

void LowerSwitch(const Operation& operation, TensorTable& tensors, ImportContext& context) {
  const TensorNames& names = operation.inputs;
  Check(names.size() == 2, "expected 2 inputs, but got {}", names.size());
  NodeContextBase node(names, {tensors.GetValue(names[0]), tensors.GetValue(names[1])}, 2,
                       context.constant_folder, context.symbols);
  const int live_index = node.GetInputNumber(1) != 0 ? 1 : 0;
  tensors.Define(Port{operation.name, live_index}.name(), node.GetInput(0));
  tensors.MarkDead(Port{operation.name, 1 - live_index}.name());
}

template <class T, class Repeated>
std::vector<T> ToVector(const Repeated& elements) {
  return {elements.begin(), elements.end()};
}

Tensor ToShapeTensor(const schema::Shape& shape) {
  const Shape lengths = ReadShape(shape);
  return Tensor::Of({std::ssize(lengths)}, lengths);
}

AttributeValue ConvertList(const schema::Attribute::List& list) {
  if (!list.texts().empty()) return ToVector<std::string>(list.texts());
  if (!list.numbers().empty()) return ToVector<double>(list.numbers());
  if (!list.flags().empty()) return ToVector<bool>(list.flags());
  if (!list.elements().empty()) return ToVector<int64_t>(list.elements());
  if (list.shapes().empty()) return ToVector<int64_t>(list.integers());
  std::vector<Tensor> shapes;
  for (const schema::Shape& shape : list.shapes()) shapes.push_back(ToShapeTensor(shape));
  return shapes;
}

Tensor ConvertTensor(const schema::Tensor& stored) {
  Graph graph;
  Builder builder(graph);
  builder.Output("value", BuildTensor(builder, stored));
  return Interpret(graph, {})[0];
}

/// Converts `value` for a custom operator. An element type becomes its DataType number, a shape
/// becomes an int64 tensor, and a function becomes its name.
AttributeValue ConvertValue(const schema::Attribute& value) {
  if (value.has_text()) return value.text();
  if (value.has_integer()) return value.integer();
  if (value.has_number()) return double{value.number()};
  if (value.has_flag()) return value.flag();
  if (value.has_element()) return int64_t{value.element()};
  if (value.has_shape()) return ToShapeTensor(value.shape());
  if (value.has_tensor()) return ConvertTensor(value.tensor());
  if (value.has_function()) return value.function().name();
  return ConvertList(value.list());
}

/// An inlined TensorFlow graph. Its inputs are those of the signature, followed by any other
/// placeholders that the outputs depend on.
///
/// Each Switch is resolved at import time. As in TensorFlow, its other output is dead, and so is
/// every node that depends on a dead tensor, up to a Merge. Dead nodes need not be supported.
class GraphSource final : public FlatSource {
 public:
  /// `model` must outlive this object.
  GraphSource(Model& model, const ImportOptions& options) : model_(&model) {
    const FlatGraph& flat_graph = model.flat_graph;
    TensorNames cut_tensors = options.inputs;
    cut_tensors.insert(cut_tensors.end(), options.outputs.begin(), options.outputs.end());
    topology_.nodes = ConnectNodes(flat_graph.operations, cut_tensors);
    topology_.outputs = flat_graph.outputs;

    const NodeOrder order = SortSelectedNodes(topology_, options);
    for (const std::string& name : std::views::keys(flat_graph.inputs))
      topology_.inputs.push_back(name);
    for (const Operation& operation : flat_graph.operations) {
      if (!IsPlaceholder(operation)) continue;
      topology_.initializers.insert(operation.name);
      if (order.external_inputs.contains(operation.name))
        topology_.inputs.push_back(operation.name);
    }
  }

  const Topology& topology() const override { return topology_; }
  std::optional<DeclaredType> GetDeclaredType(const std::string& tensor) const override {
    const FlatGraph& flat_graph = model_->flat_graph;
    DeclaredType type;
    if (const auto input = flat_graph.inputs.find(tensor); input != flat_graph.inputs.end()) {
      type.dtype = ToStoredType(input->second->element()).interface_dtype();
      if (input->second->has_shape()) type.axes = ReadDeclaredAxes(input->second->shape());
    } else {
      const auto producer = std::ranges::find(flat_graph.operations, tensor, &Operation::name);
      if (producer == flat_graph.operations.end() || !producer->op.starts_with("Placeholder")) {
        return std::nullopt;
      }
      type =
          ReadPlaceholderType(*producer->node, model_->meta_graph->graph().versions().producer());
    }
    // With several inputs, the file does not imply that their first dimensions are equal.
    if (topology_.inputs.size() == 1 && type.axes && !type.axes->empty()) {
      if (auto* name = std::get_if<std::string>(type.axes->data())) *name = "batch";
    }
    return type;
  }

  void CheckSupported(const NodeOrder& order, const Operators& custom_operators) const override {
    // With a Switch, the live nodes are not known until its condition has been lowered.
    const auto is_switch = [&](size_t node) { return IsSwitch(GetOperation(node).op); };
    if (std::ranges::any_of(order.nodes, is_switch)) return;
    FlatSource::CheckSupported(order, custom_operators);
  }

  std::vector<Value> Lower(const NodeOrder& order, const std::map<std::string, Value>& inputs,
                           const TensorNames& outputs, ImportContext& context) const override {
    state_ = {&model_->variables};
    return FlatSource::Lower(order, inputs, outputs, context);
  }

 private:
  const Operation& GetOperation(size_t node) const { return model_->flat_graph.operations[node]; }

  std::string_view node_term() const override { return "node"; }
  std::string GetNodeType(size_t node) const override { return GetOperation(node).op; }
  bool IsSupported(size_t node) const override {
    const std::string& op = GetOperation(node).op;
    return IsSwitch(op) || IsMerge(op) || op == "NoOp" || FindLowering(op) != nullptr;
  }

  OptionalValues LowerNode(size_t node, NodeContextBase base, Builder& builder,
                           ImportContext& context) const override {
    OptionalValues inputs;
    for (size_t i = 0; i < base.input_count(); ++i) inputs.push_back(base.GetOptionalInput(i));
    NodeContext node_context(std::move(base), GetOperation(node), state_);
    node_context.SetOutput(0, FindLowering(GetOperation(node).op)(node_context, builder));
    node_context.CheckAllAttributesRead();
    for (const std::optional<Value>& output : node_context.outputs()) {
      if (output) context.constant_folder.half_types().PropagateType(inputs, *output);
    }
    return node_context.outputs();
  }

  bool LowerControlFlow(size_t node, TensorTable& tensors, ImportContext& context) const override {
    const Operation& operation = GetOperation(node);
    const auto is_dead = [&](const std::string& name) { return tensors.IsDead(name); };
    const bool is_merge = IsMerge(operation.op);
    if (is_merge ? std::ranges::all_of(operation.inputs, is_dead)
                 : std::ranges::any_of(operation.inputs, is_dead) ||
                       std::ranges::any_of(operation.control_inputs, is_dead)) {
      for (const std::string& name : topology_.nodes[node].outputs) tensors.MarkDead(name);
    } else if (is_merge) {
      TensorNames live_inputs = operation.inputs;
      std::erase_if(live_inputs, is_dead);
      Check(live_inputs.size() == 1, "expected 1 input from a branch that is taken, but got {}",
            live_inputs.size());
      tensors.Define(operation.name, tensors.GetValue(live_inputs[0]));
    } else if (IsSwitch(operation.op)) {
      LowerSwitch(operation, tensors, context);
    } else {
      return operation.op == "NoOp";
    }
    return true;
  }

  size_t GetOutputIndex(size_t node, size_t i) const override {
    return i == 0 ? 0 : Port::Parse(topology_.nodes[node].outputs[i]).index;
  }

  LayerAttributes GetCustomAttributes(size_t node) const override {
    LayerAttributes attributes;
    for (const auto& attribute : GetOperation(node).node->attributes()) {
      // A leading underscore marks an attribute that is internal to TensorFlow.
      if (attribute.name().starts_with('_')) continue;
      attributes[attribute.name()] =
          WithErrorContext(fmt::format("attribute '{}'", attribute.name()),
                           [&] { return ConvertValue(attribute.value()); });
    }
    return attributes;
  }

  size_t GetMinOutputCount(size_t /*node*/) const override { return 1; }

  Model* model_;
  Topology topology_;
  mutable ImportState state_;  ///< Refers to the graph of the latest call of Lower.
};

}  // namespace

ImportedModel ImportModel(Model model, const ImportOptions& options) {
  const GraphSource source(model, options);
  ImportedModel imported = ImportGraph(source, options);
  imported.has_traced_batch_size = HasStaticBatchSize(source);
  return imported;
}

}  // namespace catamount::tensorflow
