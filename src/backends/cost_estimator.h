// Cost estimates for layers whose input shapes may not be known yet.
#pragma once

#include <span>
#include <unordered_map>

#include "graph/graph.h"

namespace catamount {

/// Returns typical values for the input symbols: 1 for a batch size, and 224 for any other axis.
Bindings GetDefaultBindings(const Graph& graph);

/// Estimates costs at the default bindings. A layer whose shapes stay dynamic costs nothing.
class CostEstimator {
 public:
  explicit CostEstimator(const Graph& graph);

  /// Returns the seconds that one fast CPU core needs for `layers`.
  double EstimateSeconds(std::span<const Node* const> layers) const;

  /// Returns the bytes of the non-constant tensors that enter or leave `layers`.
  int64_t CountBoundaryBytes(std::span<const Node* const> layers) const;

 private:
  Graph bound_;
  std::unordered_map<const Node*, const Node*> bound_nodes_;  ///< The nodes' copies in `bound_`.
};

}  // namespace catamount
