#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "formats/onnx/model.h"
#include "formats/unique_names.h"
#include "graph/type.h"

namespace catamount::onnx::writer {

/// Builds an ONNX graph. Tensors are identified by name, and names are made unique. Finish removes
/// the nodes and constants that no output depends on.
class GraphBuilder {
 public:
  explicit GraphBuilder(int64_t opset) : body_{.opset = opset} {}
  /// Returns an empty builder whose nodes may capture this one's tensors.
  GraphBuilder CreateSubgraph() const;

  int64_t opset() const { return body_.opset; }
  /// Sets the name of the layer that the following nodes belong to.
  void set_layer(const std::string& name) { layer_ = name.empty() ? "layer" : name; }

  std::string AddInput(const std::string& name, const TensorType& type);
  /// Call this before adding nodes, so that the outputs keep their names.
  void DeclareOutput(const std::string& name, const TensorType& type);

  /// Adds an auxiliary node, named like "conv1/Transpose", and returns its output.
  std::string Add(const std::string& op, TensorNames inputs, Attributes attributes = {});
  /// Adds a main node of the layer. The first one gets the layer's name.
  TensorNames AddLayer(const std::string& op, TensorNames inputs, Attributes attributes = {},
                       size_t outputs = 1);

  /// These add an initializer, named like "conv1/weights".
  std::string AddConstant(std::string_view role, StoredTensor tensor);
  std::string AddConstant(std::string_view role, const Tensor& tensor);
  std::string AddInts(std::string_view role, const Shape& values);
  std::string AddScalar(std::string_view role, double value, DType dtype = DType::kFloat32);

  /// Connects `results` to the declared outputs, and returns the graph.
  Body Finish(const TensorNames& results) &&;

 private:
  TensorNames AddNamed(const std::string& name, Operation operation, size_t outputs);
  void RemoveUnused();
  /// Renames the node output `result` to `output`. Returns false if it is not one, or is captured.
  bool Rename(const std::string& result, const std::string& output);

  Body body_;
  std::string layer_;
  std::shared_ptr<UniqueNames> tensor_names_ = std::make_shared<UniqueNames>();
  std::shared_ptr<UniqueNames> node_names_ = std::make_shared<UniqueNames>();
};

}  // namespace catamount::onnx::writer
