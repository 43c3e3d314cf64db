// The reference interpreter: the oracle for every pass, kernel and back end.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace catamount {

/// Whether `tensor` has `type`. Adds each dimension that is a single unbound symbol to `bindings`.
bool MatchType(const TensorType& type, const Tensor& tensor, Bindings& bindings);

/// Calls MatchType for each graph input. Throws an InputError with the name, the expected type and
/// the actual type of the first mismatch.
void MatchInputs(const Graph& graph, std::span<const Tensor> inputs, Bindings& bindings);

/// Called with the results of each node.
using Observer = std::function<void(const Node&, std::span<const Tensor>)>;

/// Runs `graph` node by node and returns its outputs, which may alias its inputs and constants.
/// `bindings` provides the symbols that the inputs do not define, and receives all others.
std::vector<Tensor> Interpret(const Graph& graph, std::span<const Tensor> inputs,
                              Bindings& bindings, const Observer& observer = nullptr);

inline std::vector<Tensor> Interpret(const Graph& graph, std::span<const Tensor> inputs) {
  Bindings bindings;
  return Interpret(graph, inputs, bindings);
}

}  // namespace catamount
