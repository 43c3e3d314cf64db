// An ONNX file as plain structs, so that only the reader and the encoder depend on protobuf.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "catamount/tensor.h"
#include "formats/topological_sort.h"

namespace catamount::onnx {

struct Body;

/// Decodes a tensor lazily. An unused tensor may have any type, and its data file may be missing.
using StoredTensor = std::function<Tensor()>;

/// ONNX's ref_attr_name: refers to an attribute of the enclosing function's call.
struct Reference {
  std::string name;
};

/// std::monostate represents the attribute kinds that no supported operator uses.
using Attribute = std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                               std::vector<float>, std::vector<std::string>, StoredTensor,
                               std::shared_ptr<const Body>, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// A NodeProto.
struct Operation {
  std::string name;  ///< Defaults to the name of the first output.
  std::string op;    ///< Such as "Conv", or "com.example.Custom" outside the standard domain.
  std::vector<std::string> inputs;  ///< An empty name is an omitted input or output.
  std::vector<std::string> outputs;
  Attributes attributes;
};

/// The declared type of a tensor.
struct ValueInfo {
  /// A length, or the name of a dynamic dimension, which may be empty.
  using Axis = std::variant<int64_t, std::string>;

  int element = 0;  ///< A TensorProto.DataType.
  std::optional<std::vector<Axis>> axes;
};

/// The main graph, a subgraph, or a function body.
struct Body {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Operation> operations;
  std::map<std::string, StoredTensor> initializers;
  std::map<std::string, ValueInfo> value_infos;
  /// The names that it reads from enclosing scopes.
  std::set<std::string> captures;
  int64_t opset = 0;
  size_t bytes = 0;  ///< The serialized size.
};

struct Function {
  Body body;
  Attributes defaults;
};

struct Model {
  Body body;
  /// Keyed by the Operation::op that calls them.
  std::map<std::string, Function> functions;
  /// The version of each domain other than the standard one.
  std::map<std::string, int64_t> domains;
  std::string producer;  ///< The name of the tool that wrote the file, such as "pytorch".
};

/// Throws ModelError if the file is truncated or corrupt, or its opset is not supported.
Model ReadModel(const std::filesystem::path& path);

std::vector<const Body*> GetBodies(const Operation& operation);
/// Returns the inputs of `operation`, and the names that its subgraphs capture.
std::vector<std::string> GetConsumedNames(const Operation& operation);

std::vector<NodeConnections> GetConnections(const Body& body);

using Operations = std::vector<const Operation*>;
Operations GetOperations(const Body& body, const NodeOrder& order);

}  // namespace catamount::onnx
