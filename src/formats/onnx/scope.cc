#include "formats/onnx/scope.h"

#include "formats/map_to_vector.h"
#include "formats/onnx/element_type.h"
#include "formats/onnx/operators.h"

namespace catamount::onnx {
namespace {

/// Substitutes `arguments` for the attribute references of `operation`. An attribute whose
/// argument is omitted is dropped.
Operation ResolveReferences(Operation operation, const Attributes* arguments) {
  Attributes attributes;
  for (auto& [name, attribute] : operation.attributes) {
    if (const auto* reference = std::get_if<Reference>(&attribute)) {
      Check(arguments != nullptr, "the attribute '{}' is a reference outside a function", name);
      const auto argument = arguments->find(reference->name);
      if (argument != arguments->end()) attributes.emplace(name, argument->second);
    } else {
      attributes.emplace(name, std::move(attribute));
    }
  }
  operation.attributes = std::move(attributes);
  return operation;
}

}  // namespace

Scope::Scope(Context& context, Graph& graph, ConstantFolder& constant_folder)
    : context_(&context),
      graph_(&graph),
      constant_folder_(&constant_folder),
      body_(&context.model.body) {}

Scope::Scope(Scope& outer, const Body& body, const std::string& name_prefix)
    : context_(outer.context_),
      graph_(outer.graph_),
      constant_folder_(outer.constant_folder_),
      body_(&body),
      outer_(&outer),
      depth_(outer.depth_ + 1),
      prefix_(outer.prefix_ + name_prefix),
      arguments_(outer.arguments_) {
  context_->expansion.AddCopy(body, depth_, prefix_);
}

void Scope::Define(const std::string& name, Value value) {
  values_[name] = value;
  RecordHalfType(name, value);
}

void Scope::RecordHalfType(const std::string& name, Value value) {
  const auto declared = body_->value_infos.find(name);
  if (declared == body_->value_infos.end() || declared->second.element == 0) return;
  constant_folder_->half_types().SetType(value, GetHalfType(declared->second.element));
}

std::optional<Value> Scope::FindOptional(const std::string& name) {
  if (name.empty()) return std::nullopt;
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (const auto found = unsupported_outputs_.find(name); found != unsupported_outputs_.end()) {
    Fail("the output '{}' of node '{}' ({}) is not supported", name, found->second->name,
         found->second->op);
  }
  if (const auto found = body_->initializers.find(name); found != body_->initializers.end()) {
    const Tensor tensor = WithErrorContext(fmt::format("tensor '{}'", name), found->second);
    Define(name, graph_->Append(name, op::Constant::FromTensor(tensor)).result());
    return values_[name];
  }
  Check(outer_ != nullptr, "no node, input or initializer produces the tensor '{}'", name);
  return outer_->FindOptional(name);
}

Value Scope::Find(const std::string& name) {
  const std::optional<Value> value = FindOptional(name);
  if (!value) Fail("the tensor '{}' is an omitted optional input, but a value is required", name);
  return *value;
}

std::vector<Value> Scope::Lower(const Operations& operations, const TensorNames& outputs) {
  for (const Operation* operation : operations) {
    const OptionalValues results =
        WithErrorContext(fmt::format("node '{}' ({})", operation->name, operation->op),
                         [&] { return LowerOperation(ResolveReferences(*operation, arguments_)); });
    for (size_t i = 0; i < operation->outputs.size(); ++i) {
      // emplace keeps an existing value, which is an input created by cutting the graph.
      if (i < results.size() && results[i]) {
        values_.emplace(operation->outputs[i], results[i]);
        RecordHalfType(operation->outputs[i], *results[i]);
      } else {
        unsupported_outputs_.emplace(operation->outputs[i], operation);
      }
    }
  }
  return MapToVector(outputs, [this](const std::string& name) { return Find(name); });
}

std::vector<Value> Scope::LowerBody() {
  const Operations operations = GetOperations(
      *body_, SortTopologically(GetConnections(*body_), body_->outputs, body_->inputs));
  CheckSupported(context_->model, operations, context_->operations, context_->operators);
  return Lower(operations, body_->outputs);
}

OptionalValues Scope::LowerOperation(const Operation& operation) {
  if (!IsSupported(context_->model, operation.op)) return LowerCustomOperator(operation);
  OptionalValues inputs;
  for (const std::string& name : operation.inputs) inputs.push_back(FindOptional(name));
  const auto& functions = context_->model.functions;
  if (const auto function = functions.find(operation.op); function != functions.end()) {
    return Inline(function->second, operation, std::move(inputs));
  }

  Builder builder = Builder::ForImport(*graph_);
  builder.set_name(prefix_ + operation.name);
  NodeContext node(operation, inputs, body_->opset, context_->model.producer, *constant_folder_,
                   context_->symbols);
  if (operation.op == "If" || operation.op == "Loop") {
    const std::vector<Value> results =
        operation.op == "If" ? LowerIf(node, builder) : LowerLoop(node, builder);
    for (size_t i = 0; i < results.size(); ++i) node.SetOutput(i, results[i]);
  } else {
    node.SetOutput(0, GetLowering(operation.op)(node, builder));
    for (const std::optional<Value>& output : node.outputs()) {
      if (output) constant_folder_->half_types().PropagateType(inputs, *output);
    }
  }
  node.CheckAllAttributesRead();
  node.CheckAllInputsRead();
  return node.outputs();
}

OptionalValues Scope::Inline(const Function& function, const Operation& operation,
                             OptionalValues inputs) {
  const std::vector<std::string>& parameters = function.body.inputs;
  Check(inputs.size() <= parameters.size(), "the function takes {} inputs, but got {}",
        parameters.size(), inputs.size());
  inputs.resize(parameters.size());
  Attributes arguments = operation.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());

  Scope inner(*this, function.body, operation.name + "/");
  inner.outer_ = nullptr;
  inner.arguments_ = &arguments;
  for (size_t i = 0; i < inputs.size(); ++i) inner.values_[parameters[i]] = inputs[i];
  const std::vector<Value> outputs = inner.LowerBody();
  return {outputs.begin(), outputs.end()};
}

}  // namespace catamount::onnx
