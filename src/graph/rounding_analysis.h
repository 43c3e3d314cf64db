// Finds the values for which a rewrite that changes rounding would give a wrong result.
#pragma once

#include <cstdint>
#include <unordered_set>

#include "graph/graph.h"

namespace catamount {

/// Finds the values that must be computed with exactly the graph's sequence of operations.
///
/// A value is *sensitive* if it flows into a discontinuous operator, which amplifies an error in
/// its last bit: a comparison, floor, ceil, round, mod, cast, arg-reduce, top-k, NMS or box index.
/// Quantize is excluded, because its result is specified only to within one quantized value.
///
/// A value is *approximate*, and never sensitive, if it carries the rounding error of a layer with
/// arbitrary weights. That error depends on the order of summation, so no two runtimes agree on its
/// last bit. Thus a final ArgMax does not prevent batch normalization from being folded. A layer
/// with short weights, such as a box filter, is exact on integer data and is not approximate.
class RoundingAnalysis {
 public:
  enum class Scope : uint8_t {
    kModel,     ///< The outputs are the model's.
    kSubgraph,  ///< An If branch or a Loop body: any output may flow into a discontinuous operator.
    /// Likewise for a back end's segment. No weights are read: exact layers have Precision::kExact.
    kSegment,
  };

  RoundingAnalysis(const Graph& graph, Scope scope);

  /// Analyzes the newly inserted nodes in [begin, end), which must already have their users.
  void Update(Graph::Position begin, Graph::Position end);

  bool IsSensitive(Value value) const { return sensitive_.contains(&value.node()); }

 private:
  bool IsInexactLayer(const Node& node) const;
  bool IsApproximate(const Node& node) const;
  bool RequiresExactOperands(const Node& node) const;

  Scope scope_;
  std::unordered_set<const Node*> approximate_;
  std::unordered_set<const Node*> sensitive_;
};

/// Whether `node` is a Conv or a Dense with Precision::kExact.
bool IsExactLayer(const Node& node);

/// Whether rewriting (x + offset) * gain as x * gain + offset * gain risks catastrophic
/// cancellation. `offset` is a float32 constant, and `gain` is the magnitude of a factor or the
/// norm of a layer's weights.
///
/// If x is close to -offset, the rewrite multiplies the rounding error by |offset| / stddev(x).
/// Without calibration data, that ratio is estimated from the producer of x.
bool HasCancellationRisk(Value x, Value offset, double gain);

/// Returns the largest magnitude among the elements of a float32 constant.
float GetMaxMagnitude(Value constant);

}  // namespace catamount
