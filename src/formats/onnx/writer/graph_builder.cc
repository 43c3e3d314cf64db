#include "formats/onnx/writer/graph_builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "formats/map_to_vector.h"
#include "formats/onnx/element_type.h"

namespace catamount::onnx::writer {
namespace {

ValueInfo MakeValueInfo(const TensorType& type) {
  const auto to_axis = [](const Dim& dim) {
    return dim.is_number() ? ValueInfo::Axis(dim.number()) : ToString(dim);
  };
  return {ToOnnxType(type.dtype), MapToVector(type.dims, to_axis)};
}

}  // namespace

GraphBuilder GraphBuilder::CreateSubgraph() const {
  GraphBuilder branch(opset());
  branch.tensor_names_ = tensor_names_;
  branch.node_names_ = node_names_;
  return branch;
}

std::string GraphBuilder::AddInput(const std::string& name, const TensorType& type) {
  const std::string& unique = body_.inputs.emplace_back(tensor_names_->Allocate(name));
  body_.value_infos[unique] = MakeValueInfo(type);
  return unique;
}

void GraphBuilder::DeclareOutput(const std::string& name, const TensorType& type) {
  body_.value_infos[body_.outputs.emplace_back(tensor_names_->Allocate(name))] =
      MakeValueInfo(type);
}

TensorNames GraphBuilder::AddNamed(const std::string& name, Operation operation, size_t outputs) {
  operation.name = node_names_->Allocate(name);
  while (operation.outputs.size() < outputs) {
    operation.outputs.push_back(tensor_names_->Allocate(operation.name));
  }
  return body_.operations.emplace_back(std::move(operation)).outputs;
}

std::string GraphBuilder::Add(const std::string& op, TensorNames inputs, Attributes attributes) {
  return AddNamed(layer_ + "/" + op, {{}, op, std::move(inputs), {}, std::move(attributes)}, 1)[0];
}

TensorNames GraphBuilder::AddLayer(const std::string& op, TensorNames inputs, Attributes attributes,
                                   size_t outputs) {
  return AddNamed(node_names_->IsTaken(layer_) ? layer_ + "/" + op : layer_,
                  {{}, op, std::move(inputs), {}, std::move(attributes)}, outputs);
}

std::string GraphBuilder::AddConstant(std::string_view role, StoredTensor tensor) {
  std::string name = tensor_names_->Allocate(fmt::format("{}/{}", layer_, role));
  body_.initializers[name] = std::move(tensor);
  return name;
}

std::string GraphBuilder::AddConstant(std::string_view role, const Tensor& tensor) {
  return AddConstant(role, [tensor] { return tensor; });
}

std::string GraphBuilder::AddInts(std::string_view role, const Shape& values) {
  return AddConstant(role, Tensor::Of({std::ssize(values)}, values));
}

std::string GraphBuilder::AddScalar(std::string_view role, double value, DType dtype) {
  return AddConstant(role, Tensor::Of<double>({}, {value}).ConvertedTo(dtype));
}

void GraphBuilder::RemoveUnused() {
  NodeOrder order = SortTopologically(GetConnections(body_), body_.outputs, body_.inputs);
  std::ranges::sort(order.nodes);
  const auto take_operation = [this](size_t i) { return std::move(body_.operations[i]); };
  body_.operations = MapToVector(order.nodes, take_operation);
  std::erase_if(body_.initializers,
                [&](const auto& entry) { return order.external_inputs.erase(entry.first) == 0; });
  body_.captures = std::move(order.external_inputs);
}

bool GraphBuilder::Rename(const std::string& result, const std::string& output) {
  const auto produces = [&](const Operation& operation) {
    return std::ranges::count(operation.outputs, result) > 0;
  };
  const auto captures = [&](const Operation& operation) {
    return std::ranges::count(GetConsumedNames(operation), result) >
           std::ranges::count(operation.inputs, result);
  };
  if (std::ranges::none_of(body_.operations, produces) ||
      std::ranges::any_of(body_.operations, captures)) {
    return false;
  }
  for (Operation& operation : body_.operations) {
    std::ranges::replace(operation.inputs, result, output);
    std::ranges::replace(operation.outputs, result, output);
  }
  return true;
}

Body GraphBuilder::Finish(const TensorNames& results) && {
  std::map<std::string, std::string> renamed;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& output = body_.outputs[i];
    if (Rename(results[i], output)) {
      renamed[results[i]] = output;
    } else {
      const std::string& source = renamed.contains(results[i]) ? renamed[results[i]] : results[i];
      AddNamed(output + "/Identity", {{}, "Identity", {source}, {output}}, 1);
    }
  }
  RemoveUnused();
  return std::move(body_);
}

}  // namespace catamount::onnx::writer
