// Partitions a graph among a back end, its host and the reference interpreter.
#pragma once

#include <map>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "backends/backend.h"
#include "backends/layers.h"  // IWYU pragma: export
#include "graph/graph.h"

namespace catamount {

/// Identifies a tensor that passes between segments. The graph's inputs come first, in their order,
/// and then the outputs of each segment.
using Slot = int;

/// A subgraph that one back end runs. Its outputs are distinct values that it computes.
struct Segment {
  Graph graph;
  std::vector<Slot> inputs;
  const Backend* backend = nullptr;  ///< Null for the interpreter.
  /// For each layer in order, why it is not on the requested back end.
  std::vector<std::string> reasons;
  double work = 0;  ///< CostEstimator's seconds on one core.
};

struct Partition {
  /// In execution order.
  std::vector<Segment> segments;
  /// The source of each of the graph's outputs. A slot may repeat, or be an input's.
  std::vector<std::variant<Slot, op::Constant>> outputs;
};

std::map<Value, Slot> AssignInputSlots(const Graph& graph);

/// Copies `layers` into a segment, whose inputs must be in `slots`, and adds its outputs to those.
Segment ExtractSegment(std::span<const Node* const> layers, std::map<Value, Slot>& slots);

/// Splits `graph` into few segments, or one if `backend` supports every node. Unsupported nodes
/// fall back to its host, and then to the interpreter, which gets all nodes if `backend` is null.
/// The interpreter also gets the nodes with a data-dependent size, so that the input shapes alone
/// determine every plan. A device keeps its largest segment, and others that outweigh their
/// transfers.
Partition PartitionGraph(const Graph& graph, const Backend* backend);

}  // namespace catamount
