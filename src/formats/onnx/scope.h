#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "catamount/operator.h"
#include "formats/onnx/expansion.h"
#include "formats/onnx/node_context.h"

namespace catamount::onnx {

/// State shared by all scopes of one import.
struct Context {
  const Model& model;
  Operations operations;  ///< The nodes of the main graph that the outputs depend on.
  Symbols& symbols;
  const Operators& operators;
  ExpansionCounter expansion{model};
};

/// Lowers one body into a graph, and maps its tensor names to values.
class Scope {
 public:
  /// The scope of the main body.
  Scope(Context& context, Graph& graph, ConstantFolder& constant_folder);

  void Define(const std::string& name, Value value);
  /// Lowers `operations` in their order, and returns the values of `outputs`.
  std::vector<Value> Lower(const Operations& operations, const TensorNames& outputs);

 private:
  /// A nested scope that builds in the same graph. `name_prefix` extends that of `outer`.
  Scope(Scope& outer, const Body& body, const std::string& name_prefix = "");

  /// Throws ModelError if `name` has no value.
  Value Find(const std::string& name);
  /// Returns nullopt for an input omitted here or in the call to the enclosing function.
  std::optional<Value> FindOptional(const std::string& name);
  /// Records the 16-bit type that the body declares for `name`, if it does, as that of `value`.
  void RecordHalfType(const std::string& name, Value value);
  /// Lowers the whole body, and returns its outputs.
  std::vector<Value> LowerBody();

  OptionalValues LowerOperation(const Operation& operation);
  OptionalValues Inline(const Function& function, const Operation& operation,
                        OptionalValues inputs);
  /// Defined in custom_node.cc. The tensors that subgraphs capture become additional inputs.
  OptionalValues LowerCustomOperator(Operation operation);

  // These are in control_flow.cc.
  std::vector<Value> LowerIf(NodeContext& node, Builder& builder);
  std::vector<Value> LowerLoop(NodeContext& node, Builder& builder);
  /// Returns the results of the unrolled loop, or nullopt unless its trip count is small and known.
  std::optional<std::vector<Value>> Unroll(const Body& body, std::vector<Value> inputs,
                                           Builder& builder);
  /// Builds the subgraph for `body`. Its inputs are `inputs`, followed by the `captures` that
  /// cannot be rebuilt inside it. Sets `captured` to the outer values of those.
  std::shared_ptr<const Graph> LowerSubgraph(const Body& body, std::span<const TensorType> inputs,
                                             const std::set<std::string>& captures,
                                             std::vector<Value>& captured);

  Context* context_;
  Graph* graph_;
  ConstantFolder* constant_folder_;
  const Body* body_;
  Scope* outer_ = nullptr;  ///< The enclosing scope for name lookup.
  int depth_ = 0;
  std::string prefix_;  ///< Prefixed to each node name: the path of function calls.
  const Attributes* arguments_ = nullptr;  ///< The targets of attribute references.
  std::unordered_map<std::string, std::optional<Value>> values_;
  /// Maps each output that a lowering did not set to its operation.
  std::map<std::string, const Operation*> unsupported_outputs_;
};

}  // namespace catamount::onnx
