#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/node_context.h"
#include "formats/source.h"

namespace catamount {

/// Maps a source model's tensor names to graph values. The first definition of a name is kept, so
/// an input at which the graph was cut overrides the output of the tensor's producer.
class TensorTable {
 public:
  /// An empty `value` is an output that is not supported.
  void Define(const std::string& name, std::optional<Value> value) {
    entries_.emplace(name, Entry{value});
  }
  /// Records that `name` belongs to a conditional branch that is not taken.
  void MarkDead(const std::string& name) { entries_.emplace(name, Entry{.is_dead = true}); }
  bool IsDead(const std::string& name) const {
    return entries_.contains(name) && entries_.at(name).is_dead;
  }
  /// Throws ModelError if `name` has no value.
  Value GetValue(const std::string& name) const;

 private:
  struct Entry {
    std::optional<Value> value;
    bool is_dead = false;
  };

  std::unordered_map<std::string, Entry> entries_;
};

/// A source model whose nodes have no subgraphs. It lowers them in topological order, and handles
/// custom operators and error context. `node` is always an index into topology().nodes.
class FlatSource : public Source {
 public:
  void CheckSupported(const NodeOrder& order, const Operators& custom_operators) const override;
  std::vector<Value> Lower(const NodeOrder& order, const std::map<std::string, Value>& inputs,
                           const TensorNames& outputs, ImportContext& context) const override;

 protected:
  /// The format's word for a node, for error messages.
  virtual std::string_view node_term() const { return "layer"; }
  /// Returns the operator's name in the format, such as "Convolution".
  virtual std::string GetNodeType(size_t node) const = 0;
  virtual bool IsSupported(size_t node) const = 0;
  /// Builds a supported node from the inputs in `base`, and returns its outputs.
  virtual OptionalValues LowerNode(size_t node, NodeContextBase base, Builder& builder,
                                   ImportContext& context) const = 0;
  /// Handles a node that selects a branch or lies in a dead one. Returns false for any other.
  virtual bool LowerControlFlow(size_t /*node*/, TensorTable& /*tensors*/,
                                ImportContext& /*context*/) const {
    return false;
  }
  /// Returns the output index of entry `i` of the node's NodeConnections::outputs.
  virtual size_t GetOutputIndex(size_t /*node*/, size_t i) const { return i; }

  // The rest describe an unsupported node to a custom operator.

  /// Returns a name more specific than the node's type, such as the class of a Python layer.
  virtual std::string GetCustomType(size_t node) const { return GetNodeType(node); }
  virtual LayerAttributes GetCustomAttributes(size_t node) const = 0;
  virtual size_t GetMinOutputCount(size_t node) const {
    return topology().nodes[node].outputs.size();
  }
  /// Returns the node's key in `custom_operators`, or its custom type if there is no such key.
  std::string ResolveCustomType(size_t node, const Operators& custom_operators) const;

 private:
  void CheckNodesSupported(std::span<const size_t> nodes, const Operators& custom_operators) const;
  OptionalValues LowerCustomNode(size_t node, OptionalValues inputs, ImportContext& context) const;
  void LowerAndDefine(size_t node, TensorTable& tensors, ImportContext& context) const;
};

}  // namespace catamount
