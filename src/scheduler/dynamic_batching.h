// Dynamic batching: running the inputs of several queued requests as one batch.
#pragma once

#include <span>
#include <vector>

#include "scheduler/request.h"

namespace catamount::scheduler {

/// The inputs and batch sizes that a model batches. The default plan disables dynamic batching.
struct BatchingPlan {
  /// Whether `inputs` have the names, types and shapes of `sample_row`.
  bool CanBatch(const NamedTensors& inputs) const;

  std::vector<int> batch_sizes;  ///< In descending order.
  NamedTensors sample_row;       ///< Inputs with a batch size of 1.
};

/// Measures batch sizes on `model`'s core group, if its rows are proven independent. Keeps a size
/// if it is faster than unbatched runs and, unless `options.allow_inexact`, is bit-identical.
BatchingPlan PlanDynamicBatching(const Model& model, const BatchingOptions& options);

/// Runs `rows`, which must all satisfy CanBatch, as one batch. Returns each row's outputs.
std::vector<Outputs> RunBatched(const Model& model, std::span<const NamedTensors> rows);

}  // namespace catamount::scheduler
