// Lowering of an ONNX node to a custom operator.
#include <algorithm>
#include <functional>
#include <set>

#include "formats/custom_layer.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/scope.h"
#include "formats/onnx/writer/encode.h"
#include "graph/custom_operators.h"

namespace catamount::onnx {
namespace {

/// Returns nullopt for a name that has no value.
using ValueFinder = std::function<std::optional<Value>(const std::string&)>;

/// Converts the data attributes. Subgraph attributes appear only in CustomLayer::onnx.
LayerAttributes ConvertAttributes(const Operation& operation) {
  LayerAttributes converted;
  for (const auto& entry : operation.attributes) {
    const auto store = [&]<class T>(const T& value) {
      if constexpr (std::is_same_v<T, std::vector<float>>) {
        converted[entry.first] = std::vector<double>(value.begin(), value.end());
      } else if constexpr (std::is_same_v<T, StoredTensor>) {
        converted[entry.first] = value();
      } else if constexpr (std::is_constructible_v<AttributeValue, T>) {
        converted[entry.first] = value;
      }
    };
    std::visit(store, entry.second);
  }
  return converted;
}

/// Serializes a model of `operation` alone. `names` are the source names of `node.inputs`.
std::string EncodeSingleNodeModel(Operation operation, const TensorNames& names,
                                  const CustomNode& node, const Body& body, const Model& model) {
  constexpr size_t kMaxEmbeddedBytes = 512;
  Body single{.opset = body.opset};
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Value>& input = node.inputs[i];
    const std::string name = input ? fmt::format("#{}", i) : "";
    if (i < operation.inputs.size()) {
      operation.inputs[i] = name;
    } else if (input) {
      single.operations.push_back({names[i], "Identity", {name}, {names[i]}});
    }
    if (!input) continue;
    // Small constants are embedded, because the output shapes may depend on them.
    const auto* constant = input->As<op::Constant>();
    if (constant != nullptr && constant->data.size() <= kMaxEmbeddedBytes) {
      single.initializers[name] = [constant] { return constant->Load(); };
      continue;
    }
    std::vector<ValueInfo::Axis> axes;
    for (const Dim& dim : input->dims()) {
      axes.push_back(dim.is_number() ? ValueInfo::Axis(dim.number())
                                     : fmt::format("{}:{}", name, axes.size()));
    }
    single.inputs.push_back(name);
    single.value_infos[name] = {ToOnnxType(input->dtype()), axes};
  }
  for (size_t i = 0; i < node.output_count; ++i) single.outputs.push_back(fmt::format("#y{}", i));
  operation.outputs = single.outputs;
  operation.name = "#node";
  single.operations.push_back(std::move(operation));
  return EncodeModel({.body = std::move(single), .domains = model.domains});
}

/// Binds the named dimensions in the declared types of `tensors`. Returns nullopt if a declared
/// type disagrees with the actual one, as when ImportOptions::shapes overrides the file.
std::optional<Bindings> BindNamedDimensions(const TensorNames& tensors, const Body& body,
                                            const ValueFinder& find) {
  Bindings bindings;
  for (const std::string& tensor : tensors) {
    const auto declared = body.value_infos.find(tensor);
    const std::optional<Value> value = find(tensor);
    if (!value || declared == body.value_infos.end()) continue;
    const auto& axes = declared->second.axes;
    if (!axes) continue;
    const auto agrees = [&](const ValueInfo::Axis& axis, const Dim& dim) {
      const auto* name = std::get_if<std::string>(&axis);
      if (name == nullptr) return dim == std::get<int64_t>(axis);
      return name->empty() || bindings.try_emplace(*name, dim).first->second == dim;
    };
    if (!std::ranges::equal(*axes, value->dims(), agrees)) return std::nullopt;
  }
  return bindings;
}

std::optional<std::vector<TensorType>> GetDeclaredResults(const Operation& operation,
                                                          const Body& body,
                                                          const ValueFinder& find) {
  TensorNames tensors = body.inputs;
  tensors.insert(tensors.end(), operation.inputs.begin(), operation.inputs.end());
  const std::optional<Bindings> bindings = BindNamedDimensions(tensors, body, find);
  if (!bindings) return std::nullopt;
  std::vector<TensorType> types;
  for (const std::string& output : operation.outputs) {
    const auto declared = body.value_infos.find(output);
    if (declared == body.value_infos.end()) return std::nullopt;
    const auto& [element, axes] = declared->second;
    if (element == 0 || !axes) return std::nullopt;
    Dims& dims = types.emplace_back(TensorType{ToDType(element)}).dims;
    for (const ValueInfo::Axis& axis : *axes) {
      const auto* name = std::get_if<std::string>(&axis);
      if (name != nullptr && !bindings->contains(*name)) return std::nullopt;
      dims.push_back(name != nullptr ? bindings->at(*name) : std::get<int64_t>(axis));
    }
  }
  return types;
}

}  // namespace

OptionalValues Scope::LowerCustomOperator(Operation operation) {
  const auto find = [this](const std::string& name) {
    // Cutting the graph may have dropped one of the body's inputs.
    const bool is_dropped = std::ranges::count(body_->inputs, name) > 0 && !values_.contains(name);
    return is_dropped ? std::nullopt : FindOptional(name);
  };
  operation.name.insert(0, prefix_);
  while (!operation.inputs.empty() && operation.inputs.back().empty()) operation.inputs.pop_back();
  while (!operation.outputs.empty() && operation.outputs.back().empty())
    operation.outputs.pop_back();
  std::set<std::string> captures;
  for (const Body* subgraph : GetBodies(operation)) {
    captures.insert(subgraph->captures.begin(), subgraph->captures.end());
  }
  TensorNames names = operation.inputs;
  names.insert(names.end(), captures.begin(), captures.end());

  CustomNode node{.layer = {operation.op, operation.name, ConvertAttributes(operation)},
                  .output_count = operation.outputs.size(),
                  .declared_types = GetDeclaredResults(operation, *body_, find)};
  for (const std::string& name : names) node.inputs.push_back(find(name));
  node.layer.onnx = EncodeSingleNodeModel(operation, names, node, *body_, context_->model);
  const Operator& implementation = *FindOperator(context_->operators, operation.op, true);
  const auto results =
      LowerCustom(node, implementation, *graph_, *constant_folder_, context_->symbols);
  return {results.begin(), results.end()};
}

}  // namespace catamount::onnx
