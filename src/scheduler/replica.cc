#include "scheduler/replica.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "catamount/resources.h"

namespace catamount::scheduler {
namespace {

/// Runs the model, and frees the group's arena if this run grew it past the retained size.
Outputs RunAndTrimArena(const Replica& replica, const NamedTensors& inputs) {
  const size_t max_bytes = std::max(replica.retained_arena_bytes, GetArenaBytes(replica.model));
  const auto trim_arena = [&] {
    if (GetArenaBytes(replica.model) > max_bytes) ReleaseArena(replica.model);
  };
  try {
    Outputs outputs = replica.model.Run(inputs);
    trim_arena();
    return outputs;
  } catch (const std::exception&) {
    trim_arena();
    throw;
  }
}

void ExecuteUnbatched(const Replica& replica, const WorkItem& item, NamedTensors inputs) {
  Outputs outputs;
  if (!item.request->RunStage([&] { outputs = RunAndTrimArena(replica, inputs); })) return;
  inputs.clear();
  item.request->FinishItem(replica.model, item.index, std::move(outputs));
}

/// Returns false if the batch fails. The caller then retries each item, so only invalid ones fail.
bool TryExecuteBatch(const Model& model, std::span<const WorkItem> items,
                     std::span<const NamedTensors> rows) {
  std::vector<Outputs> outputs;
  try {
    items.front().request->RunWithinBudget([&] { outputs = RunBatched(model, rows); });
  } catch (const std::exception&) {
    return false;
  }
  for (size_t i = 0; i < items.size(); ++i) {
    items[i].request->FinishItem(model, items[i].index, std::move(outputs[i]));
  }
  return true;
}

}  // namespace

int Replica::Execute(std::span<const WorkItem> items, const BatchingPlan& plan) const {
  std::vector<NamedTensors> inputs(items.size());
  model.ForEach(static_cast<int>(items.size()), [&](int i) {
    Pipeline& pipeline = *items[i].request->request().pipeline;
    items[i].request->RunStage([&] { inputs[i] = pipeline.Preprocess(model, items[i].index); });
  });

  std::vector<WorkItem> batchable;
  std::vector<NamedTensors> rows;
  for (size_t i = 0; i < items.size(); ++i) {
    if (plan.CanBatch(inputs[i])) {
      batchable.push_back(items[i]);
      rows.push_back(std::move(inputs[i]));
    } else {
      ExecuteUnbatched(*this, items[i], std::move(inputs[i]));
    }
  }

  size_t batched_count = 0;
  for (const int size : plan.batch_sizes) {
    while (batched_count + size <= rows.size() &&
           TryExecuteBatch(model, std::span(batchable).subspan(batched_count, size),
                           std::span(rows).subspan(batched_count, size))) {
      batched_count += size;
    }
  }
  for (size_t i = batched_count; i < rows.size(); ++i) {
    ExecuteUnbatched(*this, batchable[i], std::move(rows[i]));
  }
  return static_cast<int>(batched_count);
}

}  // namespace catamount::scheduler
