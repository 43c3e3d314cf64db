#include "scheduler/model_scheduler.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/integer.h"

namespace catamount::scheduler {

ModelScheduler::ModelScheduler(std::vector<Replica> replicas, BatchingPlan batching,
                               size_t max_queue_size, MemoryBudget* budget)
    : batching_(std::move(batching)),
      max_queue_size_(max_queue_size),
      budget_(budget),
      replicas_(std::move(replicas)) {}

ModelScheduler::~ModelScheduler() {
  std::unique_lock lock(mutex_);
  replica_became_idle_.wait(
      lock, [this] { return std::ranges::none_of(replicas_, &Replica::is_scheduled); });
  lock.unlock();
  for (const Replica& replica : replicas_) replica.model.Unload();
}

void ModelScheduler::Submit(Request request) {
  const int item_count = request.pipeline->item_count();
  auto pending = std::make_shared<PendingRequest>(std::move(request), budget_);
  const std::scoped_lock lock(mutex_);
  RemoveInactiveRequests();
  Check<QueueFullError>(queue_.size() < max_queue_size_,
                        "the queue of '{}' is full, with {} requests waiting",
                        replicas_.front().model.name(), queue_.size());
  queue_.push_back({std::move(pending), 0, item_count});
  for (size_t i = 0; i < std::min<size_t>(item_count, replicas_.size()); ++i) ScheduleIdleReplica();
}

ModelStats ModelScheduler::GetStats() const {
  const std::scoped_lock lock(mutex_);
  ModelStats stats = stats_;
  stats.queued_requests =
      std::ranges::count_if(queue_, &PendingRequest::IsActive, &QueueEntry::request);
  return stats;
}

void ModelScheduler::RemoveInactiveRequests() {
  std::erase_if(queue_, [](const QueueEntry& entry) { return !entry.request->IsActive(); });
}

void ModelScheduler::ScheduleIdleReplica() {
  // Picks the least loaded group. Ties go to the lowest index, whose caches are the warmest.
  Replica& replica = *std::ranges::min_element(replicas_, {}, [](const Replica& candidate) {
    return std::pair(candidate.is_scheduled, candidate.group_load->load());
  });
  if (replica.is_scheduled) return;
  replica.model.Post([this, &replica] { RunTask(replica); });
  replica.is_scheduled = true;
  ++*replica.group_load;
}

std::vector<WorkItem> ModelScheduler::Dequeue(const Replica& replica) {
  RemoveInactiveRequests();
  int64_t queued_items = 0;
  for (const QueueEntry& entry : queue_) queued_items += entry.item_count - entry.next_item;
  // Within its fair share, a replica takes the largest batch, or one item per thread if larger.
  const int64_t fair_share = CeilDiv(queued_items, std::ssize(replicas_));
  int64_t count = std::min<int64_t>(fair_share, replica.model.cores());
  for (const int64_t batch_size : batching_.batch_sizes) {
    if (batch_size <= fair_share) count = std::max(count, batch_size);
  }
  std::vector<WorkItem> items;
  const Clock::time_point now = Clock::now();
  while (std::ssize(items) < count) {
    QueueEntry& entry = queue_.front();
    items.push_back({entry.request, entry.next_item++});
    stats_.queue_seconds += Seconds(now - entry.request->request().arrival_time).count();
    if (entry.next_item == entry.item_count) queue_.pop_front();
  }
  stats_.dispatched_items += count;
  return items;
}

void ModelScheduler::RunTask(Replica& replica) {
  std::unique_lock lock(mutex_);
  std::vector<WorkItem> items = Dequeue(replica);
  lock.unlock();
  const int batched_count = replica.Execute(items, batching_);
  items.clear();
  lock.lock();
  stats_.batched_items += batched_count;
  if (!queue_.empty()) {
    // A new task instead of a loop, so that the group's other models are not starved.
    replica.model.Post([this, &replica] { RunTask(replica); });
    return;
  }
  replica.is_scheduled = false;
  --*replica.group_load;
  replica_became_idle_.notify_all();  // Under the lock: the waiter destroys this object.
}

}  // namespace catamount::scheduler
