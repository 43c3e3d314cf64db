#pragma once

#include <compare>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "graph/op.h"

namespace catamount {

class Node;

/// A handle to one result of a node. It is valid while the node is in its graph.
class Value {
 public:
  Value() = default;
  explicit Value(const Node& node, int index = 0) : node_(&node), index_(index) {}

  const Node& node() const { return *node_; }
  int index() const { return index_; }

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& dims() const { return type().dims; }
  int rank() const { return type().rank(); }

  /// Returns the producer's operator if it is an `O`, or else null.
  template <class O>
  const O* As() const;
  /// Returns operand `i` of the producer.
  Value input(size_t i) const;
  /// Whether the producer's results have exactly one use in total.
  bool has_one_use() const;

  auto operator<=>(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  int index_ = 0;
};

/// An operator applied to values. Only its Graph can modify it.
class Node {
 public:
  /// The layer name in the source model. All nodes lowered from one layer share it.
  const std::string& name() const { return name_; }
  const Op& op() const { return op_; }
  template <class O>
  const O* As() const {
    return std::get_if<O>(&op_);
  }

  const std::vector<Value>& inputs() const { return inputs_; }
  Value input(size_t i) const { return inputs_[i]; }

  /// The types of its results.
  const std::vector<TensorType>& types() const { return types_; }
  Value result(int index = 0) const { return Value(*this, index); }

  /// The consumers of its results, once per use, in unspecified order.
  const std::vector<const Node*>& users() const { return users_; }

 private:
  friend class Graph;

  std::string name_;
  Op op_;
  std::vector<Value> inputs_;
  std::vector<TensorType> types_;
  std::vector<const Node*> users_;
  std::list<Node>::iterator position_;
};

/// Nodes in topological order. Result types are inferred as each node is inserted, so a graph is
/// well-formed at all times.
class Graph {
 public:
  using Position = std::list<Node>::const_iterator;

  Graph() = default;
  Graph(Graph&&) = default;
  Graph& operator=(Graph&&) = default;

  const std::list<Node>& nodes() const { return nodes_; }
  /// The op::Input and op::Output nodes, in insertion order.
  const std::vector<const Node*>& inputs() const { return inputs_; }
  const std::vector<const Node*>& outputs() const { return outputs_; }

  static Position GetPosition(const Node& node) { return node.position_; }

  /// Inserts a node before `position`, which must follow the producers of `inputs`. Throws a
  /// ModelError that names the operator if shape inference fails.
  const Node& Insert(Position position, std::string name, Op op, std::vector<Value> inputs);
  const Node& Append(std::string name, Op op, std::vector<Value> inputs = {}) {
    return Insert(nodes_.end(), std::move(name), std::move(op), std::move(inputs));
  }

  /// Replaces all uses of `old`. `replacement` must have the same type, precede those uses, and not
  /// depend on `old`.
  void Replace(Value old, Value replacement);

  /// Removes `node` if it has no users, and then its unused producers. Inputs and outputs are kept,
  /// as is a node that defines a symbol, because a later attribute may use that symbol.
  void RemoveIfUnused(const Node& node);
  /// Dead code elimination: removes every node, except inputs, on which no output depends.
  void RemoveUnused();

  /// Appends the counterpart of `node` to `copy` and returns it. `operands` belong to `copy`.
  using NodeCopier =
      std::function<const Node&(Graph& copy, const Node& node, std::vector<Value> operands)>;
  /// Builds a new graph by calling `copier` on each node in order. `copier` must map inputs to
  /// inputs and outputs to outputs; they keep their order.
  Graph Copy(const NodeCopier& copier) const;

  /// Returns a copy with `bindings` substituted and all types inferred again. Throws a ModelError
  /// that names the layer if shape inference fails.
  Graph Bind(const Bindings& bindings) const;
  Graph Clone() const { return Bind({}); }

  /// Returns the names of the symbols in all attributes and types.
  std::set<std::string> GetSymbols() const;

 private:
  /// Removes `node`, which has no users, and returns the following position.
  Position Erase(const Node& node);

  std::list<Node> nodes_;
  std::vector<const Node*> inputs_;
  std::vector<const Node*> outputs_;
};

/// Returns the IR as text, with one line per node. Subgraphs are indented below their node.
std::string ToString(const Graph& graph, const std::string& indent = "");

inline const TensorType& Value::type() const { return node_->types()[index_]; }
inline Value Value::input(size_t i) const { return node_->input(i); }
inline bool Value::has_one_use() const { return node_->users().size() == 1; }

template <class O>
const O* Value::As() const {
  return node_->As<O>();
}

}  // namespace catamount
