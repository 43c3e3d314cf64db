// Import-time evaluation of shape arithmetic, for all importers.
//
// An importer lowers every operator to nodes, whether it computes data or sizes. When it needs an
// operand's value, such as a Reshape's target, ConstantFolder evaluates that operand's producers.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "formats/half_types.h"
#include "formats/known_tensor.h"
#include "formats/symbols.h"
#include "graph/builder.h"

namespace catamount {

/// Evaluates the values that depend only on a graph's constants and shapes. Until Finish is
/// called, nodes may only be appended to the graph.
class ConstantFolder {
 public:
  explicit ConstantFolder(Graph& graph) : graph_(&graph) {}
  /// For a subgraph of the graph of `outer`. The two share one operation budget.
  ConstantFolder(Graph& graph, const ConstantFolder& outer)
      : graph_(&graph), operations_(outer.operations_), nonzero_symbols_(outer.nonzero_symbols_) {}

  GraphSymbols& symbols() { return symbols_; }
  HalfTypes& half_types() { return half_types_; }
  /// Maps an integer result to a cheaper float32 value, which a cast to float uses instead.
  std::map<Value, Value>& float_equivalents() { return float_equivalents_; }
  /// The symbols that a folded value assumes to be nonzero, in this graph or a subgraph.
  const std::set<std::string>& nonzero_symbols() const { return *nonzero_symbols_; }

  /// Whether `value` is independent of the input data, given the shapes. Evaluates nothing.
  bool IsFixed(Value value);

  /// Returns the elements of `value`, or null if they cannot be evaluated.
  const KnownTensor* Find(Value value);
  /// Like Find, but null if any element is symbolic.
  const Tensor* FindConstant(Value value);

  /// These evaluate `value` to dimensions or to a tensor, or throw a ModelError with the reason.
  Dims ToDims(Value value);
  Tensor ToTensor(Value value);

  /// Recreates a small, known `value` as a constant or op::Sizes. `builder` may be another graph's.
  std::optional<Value> Rebuild(Value value, Builder& builder);

  /// Rebuilds the results of shape arithmetic that data operators consume; removes unused nodes.
  void Finish();

 private:
  bool CanRebuild(Value value);
  std::optional<KnownTensor> Fold(const Node& node);
  const KnownTensor& Require(Value value);

  Graph* graph_;
  GraphSymbols symbols_;
  HalfTypes half_types_;
  std::map<Value, Value> float_equivalents_;
  const Node* last_seen_ = nullptr;
  std::unordered_set<const Node*> fixed_;
  std::unordered_map<const Node*, std::optional<KnownTensor>> known_;
  int64_t elements_ = 0;  ///< The element count of `known_`, excluding constants.
  std::shared_ptr<double> operations_ = std::make_shared<double>(0);
  std::shared_ptr<std::set<std::string>> nonzero_symbols_ =
      std::make_shared<std::set<std::string>>();
};

}  // namespace catamount
