// Operator fusion: groups nodes into regions whose intermediate tensors need no buffer.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace catamount {

/// Nodes that a back end lowers together. Only result() is read outside the region. It computes
///
///     quantize(elementwise(activation(producer(prologue(x)) + dequantize(residual))))
///
/// Any part may be absent, but a region has a producer or at least one elementwise node.
struct FusionRegion {
  const Node* producer = nullptr;
  std::vector<const Node*> elementwise;  ///< In topological order; all have the result's shape.
  // These are set only for a back end that accepts the FusionRole of the same name.
  std::vector<const Node*> prologue;          ///< Elementwise nodes on the producer's input 0.
  const Node* residual_dequantize = nullptr;  ///< May belong to several regions.
  const Node* residual_add = nullptr;
  const Node* activation = nullptr;
  const Node* quantize = nullptr;
  Value residual;  ///< The operand of `residual_add` that is not the producer's result.

  /// Returns all nodes in execution order.
  std::vector<const Node*> GetNodes() const;
  /// Returns the producer's result after `residual_add` and `activation`.
  Value GetActivatedResult() const;

  const Node& first() const { return producer != nullptr ? *producer : *elementwise.front(); }
  Value result() const { return GetNodes().back()->result(); }
};

enum class FusionRole { kPrologue, kResidualDequantize, kResidualAdd, kActivation, kQuantize };

/// What a back end's kernels can fuse.
struct FusionRules {
  bool (*is_elementwise)(const Node&);
  /// Whether the node's kernel can apply elementwise nodes to its result before storing it.
  bool (*accepts_epilogue)(const Node&);
  size_t max_elementwise_count;
  /// Whether the region's kernel can compute the node in that role. Null rejects every role.
  std::function<bool(FusionRole, const Node&, const FusionRegion&)> accepts_role = nullptr;
};

/// Returns the regions of `graph` in execution order.
std::vector<FusionRegion> FindFusionRegions(const Graph& graph, const FusionRules& rules);

/// Returns one line, such as "conv 'layer1' + residual(dequantize) + activation(clamp)".
std::string ToString(const FusionRegion& region);

}  // namespace catamount
