#include "graph/custom_operators.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/check.h"
#include "base/option_names.h"

namespace catamount {
namespace {

using CustomAttribute = op::Custom::Attribute;

/// Appends `element` to `attribute`, and sets its kind.
template <class T>
void AppendToAttribute(const T& element, CustomAttribute& attribute) {
  using enum CustomAttribute::Kind;
  if constexpr (std::is_same_v<T, Tensor>) {
    attribute.kind = kTensor;
    attribute.tensors.push_back(op::Constant::FromTensor(element));
  } else if constexpr (std::is_same_v<T, std::string>) {
    attribute.kind = kString;
    attribute.strings.push_back(element);
  } else if constexpr (std::is_same_v<T, double>) {
    attribute.kind = kFloat;
    attribute.floats.push_back(element);
  } else {
    attribute.kind = std::is_same_v<T, bool> ? kBool : kInteger;
    attribute.integers.push_back(element);
  }
}

template <class T>
void AppendToAttribute(const std::vector<T>& elements, CustomAttribute& attribute) {
  CustomAttribute sample;
  AppendToAttribute(T(), sample);
  attribute.kind = sample.kind;  // Needed for an empty list.
  attribute.is_list = true;
  for (const T& element : elements) AppendToAttribute(element, attribute);
}

AttributeValue ToAttributeValue(const CustomAttribute& attribute) {
  using enum CustomAttribute::Kind;
  const auto to_value = [&]<class T>(const std::vector<T>& elements) {
    return attribute.is_list ? AttributeValue(elements) : AttributeValue(T(elements[0]));
  };
  if (attribute.kind == kInteger) return to_value(attribute.integers);
  if (attribute.kind == kFloat) return to_value(attribute.floats);
  if (attribute.kind == kString) return to_value(attribute.strings);
  if (attribute.kind == kBool) {
    return to_value(std::vector<bool>(attribute.integers.begin(), attribute.integers.end()));
  }
  std::vector<Tensor> tensors(attribute.tensors.size());
  std::ranges::transform(attribute.tensors, tensors.begin(), &op::Constant::Load);
  return to_value(tensors);
}

void ForEachCustomOp(const Graph& graph, const std::function<void(const op::Custom&)>& visit) {
  for (const Node& node : graph.nodes()) {
    if (const auto* custom = node.As<op::Custom>()) visit(*custom);
    for (const Graph* body : GetSubgraphs(node.op())) ForEachCustomOp(*body, visit);
  }
}

const Operator* FindOperator(const Operators& operators, const op::Custom& custom) {
  return catamount::FindOperator(operators, custom.type, custom.onnx.size() > 0);
}

Graph AttachImplementations(const Graph& graph, const Operators& operators) {
  return graph.Copy([&](Graph& copy, const Node& node, std::vector<Value> operands) -> const Node& {
    Op op = TransformSubgraphs(
        node.op(), [&](const Graph& body) { return AttachImplementations(body, operators); });
    if (auto* custom = std::get_if<op::Custom>(&op)) {
      AttachImplementation(*custom, node.name(), *FindOperator(operators, *custom));
    }
    return copy.Append(node.name(), std::move(op), std::move(operands));
  });
}

}  // namespace

const Operator* FindOperator(const Operators& operators, std::string_view type, bool is_onnx) {
  auto found = operators.find(type);
  if (found == operators.end() && is_onnx) found = operators.find(kAnyOnnxOperator);
  if (found == operators.end()) return nullptr;
  Check<InputError>(found->second.run != nullptr, "the operator '{}' has no function to run",
                    found->first);
  return &found->second;
}

op::Custom ToCustomOp(const CustomLayer& layer) {
  const auto bytes = std::make_shared<const std::string>(layer.onnx);
  op::Custom custom{.type = layer.type, .onnx = Blob(std::as_bytes(std::span(*bytes)), bytes)};
  for (const auto& [name, value] : layer.attributes) {
    CustomAttribute& attribute = custom.attributes.emplace_back(CustomAttribute{name});
    std::visit([&](const auto& alternative) { AppendToAttribute(alternative, attribute); }, value);
  }
  return custom;
}

void AttachImplementation(op::Custom& custom, const std::string& name,
                          const Operator& implementation) {
  CustomLayer layer{custom.type, name};
  for (const CustomAttribute& attribute : custom.attributes)
    layer.attributes[attribute.name] = ToAttributeValue(attribute);
  const std::span<const std::byte> onnx = custom.onnx.bytes();
  layer.onnx.assign(reinterpret_cast<const char*>(onnx.data()), onnx.size());
  custom.function = std::make_shared<const op::Custom::Function>(
      [layer = std::move(layer), omitted_inputs = custom.omitted_inputs,
       run = implementation.run](std::span<const Tensor> operands) {
        std::vector<Tensor> inputs(operands.begin(), operands.end());
        for (const int position : omitted_inputs) inputs.emplace(inputs.begin() + position);
        return run(inputs, layer);
      });
}

std::vector<std::string> GetCustomOpTypes(const Graph& graph) {
  std::set<std::string> types;
  ForEachCustomOp(graph, [&](const op::Custom& custom) { types.insert(custom.type); });
  return {types.begin(), types.end()};
}

Graph BindCustomOperators(const Graph& graph, const Operators& operators) {
  std::set<std::string> missing;
  ForEachCustomOp(graph, [&](const op::Custom& custom) {
    if (FindOperator(operators, custom) == nullptr) missing.insert(custom.type);
  });
  constexpr FrontEndText kRemedy{"pass them in LoadOptions::operators",
                                 "load it from Python or C++ with the option 'operators'",
                                 "pass them with operators="};
  Check(missing.empty(),
        "the model needs custom operators whose code is not in the artifact: {}; {}",
        fmt::join(missing, ", "), kRemedy);
  return AttachImplementations(graph, operators);
}

}  // namespace catamount
