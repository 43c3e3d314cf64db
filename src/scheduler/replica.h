#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>

#include "scheduler/dynamic_batching.h"
#include "scheduler/pending_request.h"

namespace catamount::scheduler {

/// One item of a request: the unit that is dispatched to a replica.
struct WorkItem {
  std::shared_ptr<PendingRequest> request;
  int index = 0;
};

/// An instance of a model on one core group.
struct Replica {
  /// Preprocesses `items` in parallel and runs them, in batches where `plan` allows. An error fails
  /// only its own request. Call it in a task of `model`. Returns the number of batched items.
  int Execute(std::span<const WorkItem> items, const BatchingPlan& plan) const;

  Model model;
  /// If a run grows the group's arena beyond this size, the arena is freed afterwards.
  size_t retained_arena_bytes = SIZE_MAX;
  /// The number of scheduled replicas on the core group. The replicas of all its models share it.
  std::shared_ptr<std::atomic<int>> group_load = std::make_shared<std::atomic<int>>();
  /// Whether it has a task queued or running. ModelScheduler's mutex guards it.
  bool is_scheduled = false;
};

}  // namespace catamount::scheduler
