// Runs a batch of any size as micro-batches, through a graph whose batch size is fixed.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace catamount {

/// Returns dimension 0, if it is the same in all inputs and outputs.
std::optional<Dim> GetSharedBatchDim(const Graph& graph);
/// Returns that dimension, if it is also a positive number.
std::optional<int64_t> GetFixedBatchSize(const Graph& graph);

/// Whether `inputs` share a batch size other than the fixed one of `graph`, and otherwise have its
/// types, ranks and static dimensions. `graph` must have a fixed batch size.
bool NeedsMicroBatches(const Graph& graph, std::span<const Tensor> inputs);

using RunFunction = std::function<std::vector<Tensor>(std::span<const Tensor>)>;

/// Calls `run` on each micro-batch of `inputs`, and concatenates the results. The last micro-batch
/// is padded with copies of the last row, which are valid inputs where zeros might not be.
std::vector<Tensor> RunInMicroBatches(const Graph& graph, std::span<const Tensor> inputs,
                                      const RunFunction& run);

}  // namespace catamount
