#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

namespace catamount {

using TensorNames = std::vector<std::string>;

/// The tensor names of one node of a source model. An empty name is an omitted tensor.
struct NodeConnections {
  std::string name;
  TensorNames inputs;
  TensorNames outputs;
  TensorNames control_inputs;  ///< These must be produced first, but are not operands.
};

/// The subgraph of a source model that a set of outputs depends on.
struct NodeOrder {
  /// Node indices in topological order. This is the file's order if that is topological.
  std::vector<size_t> nodes;
  /// The tensors that the subgraph consumes but does not produce.
  std::set<std::string> external_inputs;
};

/// Sorts the `nodes` that `outputs` depend on, without traversing past the tensors in `inputs`.
/// Throws ModelError if there is a cycle, or if two nodes produce the same tensor.
NodeOrder SortTopologically(std::span<const NodeConnections> nodes, const TensorNames& outputs,
                            const TensorNames& inputs);

}  // namespace catamount
