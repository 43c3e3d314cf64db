#pragma once

#include "graph/graph.h"

namespace catamount {

/// Whether each output row of `graph` is provably the same function of the same input row, for a
/// static or a dynamic batch size. A batch can then be split, padded and concatenated.
///
/// The proof tracks the batch from the inputs' first axis to the outputs'. Pass the graph as
/// imported: simplification drops and merges axes of length 1, which the proof needs.
bool HasIndependentRows(const Graph& graph);

}  // namespace catamount
