// Distinguishes a back end's rounding errors from its bugs, by comparison with the interpreter.
#pragma once

#include <span>

#include "graph/graph.h"

namespace catamount {

/// A relative RMS error, and the maximum that rounding can explain.
struct ReferenceComparison {
  double error = 0;
  double limit = 0;

  bool passed() const { return error <= limit; }
};

/// Whether correct results of `graph` may differ from the reference by more than f32 rounding: it
/// has half layers, or it quantizes, where any difference can change a quantized value by 1.
bool HasCoarseRounding(const Graph& graph);

/// Compares `actual`, a back end's outputs for `inputs`, with the reference interpreter's. Returns
/// the result of the output with the largest error relative to its limit. `tolerance` is for f32.
ReferenceComparison CompareWithReference(const Graph& graph, std::span<const Tensor> inputs,
                                         std::span<const Tensor> actual, double tolerance);

}  // namespace catamount
