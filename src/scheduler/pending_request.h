#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "scheduler/memory_budget.h"
#include "scheduler/request.h"

namespace catamount::scheduler {

/// An accepted request. Several replicas may execute its items at once; it needs no lock, because
/// each item has its own output slot, and atomics decide which thread completes the request.
class PendingRequest {
 public:
  /// A null `budget` imposes no memory limit.
  PendingRequest(Request request, MemoryBudget* budget);

  const Request& request() const { return request_; }
  /// Whether it has neither completed nor been cancelled.
  bool IsActive() const { return !is_complete_ && !request_.stop_token.stop_requested(); }

  /// Calls `stage` with its allocations charged to this request. Exceptions propagate.
  void RunWithinBudget(const std::function<void()>& stage) const;
  /// As RunWithinBudget, but skips `stage` for an inactive request, and fails the request on an
  /// exception or an expired deadline. Returns IsActive().
  bool RunStage(const std::function<void()>& stage);
  /// Stores one item's outputs. After the last item, postprocesses and completes the request.
  void FinishItem(const Model& model, int item_index, Outputs outputs);

 private:
  void Complete(const std::exception_ptr& error);

  Request request_;
  MemoryBudget* budget_;
  std::shared_ptr<MemoryAccount> account_;
  std::vector<Outputs> item_outputs_;
  std::atomic<int> unfinished_item_count_;
  std::atomic<bool> is_complete_ = false;
};

}  // namespace catamount::scheduler
