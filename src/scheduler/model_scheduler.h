#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "scheduler/replica.h"

namespace catamount::scheduler {

/// The counters are cumulative.
struct ModelStats {
  int64_t queued_requests = 0;
  int64_t dispatched_items = 0;
  int64_t batched_items = 0;
  double queue_seconds = 0;  ///< The sum over items of the time from arrival to dispatch.
};

/// One model's bounded FIFO queue, and the replicas that consume it. Thread-safe.
///
/// A replica has at most one task on its core group, and dequeues only when that task starts. So a
/// request is never bound to a busy group while another is idle, and dynamic batching never delays
/// a request to fill a batch.
class ModelScheduler {
 public:
  /// `budget` must outlive the scheduler. Null imposes no memory limit.
  ModelScheduler(std::vector<Replica> replicas, BatchingPlan batching, size_t max_queue_size,
                 MemoryBudget* budget);
  /// Waits for all accepted requests, then unloads the replicas. No replica's task may call it.
  ~ModelScheduler();

  /// Enqueues `request` without blocking. Throws QueueFullError, and then never completes it.
  void Submit(Request request);
  ModelStats GetStats() const;

 private:
  struct QueueEntry {
    std::shared_ptr<PendingRequest> request;
    int next_item;
    int item_count;
  };

  void RunTask(Replica& replica);
  // These require mutex_.
  void RemoveInactiveRequests();
  void ScheduleIdleReplica();
  std::vector<WorkItem> Dequeue(const Replica& replica);

  BatchingPlan batching_;
  size_t max_queue_size_;
  MemoryBudget* budget_;
  std::vector<Replica> replicas_;

  /// Guards the members below and Replica::is_scheduled. It is never held during a stage or a
  /// callback. Lock order: ModelRegistry, this, then either a core group or MemoryBudget.
  mutable std::mutex mutex_;
  std::condition_variable replica_became_idle_;
  std::deque<QueueEntry> queue_;
  ModelStats stats_;
};

}  // namespace catamount::scheduler
