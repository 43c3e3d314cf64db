#pragma once

#include <optional>

#include "graph/graph.h"
#include "runtime/scores.h"

namespace catamount {

/// Whether the output of `graph`, which has a class count, is provably probabilities, or the
/// logarithms of a softmax.
bool EndsInProbabilities(const Graph& graph);

/// Returns the activation to apply to the output of `graph` so that its scores pass through
/// `requested` exactly once. The default is the graph's own final activation, else softmax, or
/// sigmoid for one class. Throws InputError if the graph ends in another, or has no class count.
Activation ChooseActivation(const Graph& graph, std::optional<Activation> requested);

}  // namespace catamount
