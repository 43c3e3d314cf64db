// The memory budget shared by models, request bodies, decoders, arenas and responses.
#pragma once

#include <array>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>

#include "base/memory.h"

namespace catamount::scheduler {

/// A charge exceeds the budget. It does not derive from Error, so that handlers of model and file
/// errors do not catch it.
class MemoryBudgetError : public std::runtime_error {
 public:
  MemoryBudgetError(const std::string& message, bool is_transient)
      : std::runtime_error(message), is_transient_(is_transient) {}

  /// Whether it would fit if there were no other requests.
  bool is_transient() const { return is_transient_; }

 private:
  bool is_transient_;
};

/// Thread-safe. It must be owned by a shared_ptr, because an arena may outlive the scheduler.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  enum class Usage : uint8_t {
    kModel,  ///< Weights, and warm-up allocations.
    /// Bodies get at most half of what the models leave, so that queued requests can still run.
    kBody,
    kInference,  ///< Decoding, tensors, arenas and responses.
  };

  /// The capacity is `process_limit` minus a margin for what is not charged: code, stacks,
  /// connections, plans and heap fragmentation.
  explicit MemoryBudget(uint64_t process_limit);

  size_t capacity() const { return capacity_; }
  size_t GetUsedBytes() const;

  /// Returns an account for one model or request. Its charges throw MemoryBudgetError.
  /// `body_bytes` is what the same request already holds as its body.
  std::shared_ptr<MemoryAccount> OpenAccount(Usage usage, size_t body_bytes = 0);

  /// Calls `step` with its allocations charged to `account`. If the memory of other requests makes
  /// it fail, waits until no other step is running and calls it once more, alone. Steps never wait
  /// for memory while they run, so they cannot deadlock. They must not nest.
  void RunStep(const std::shared_ptr<MemoryAccount>& account, const std::function<void()>& step);

 private:
  class Account;
  class StepLock;

  void Charge(Account& account, size_t bytes);
  void Release(Account& account, size_t bytes);
  size_t& GetUsageCounter(Usage usage) { return bytes_by_usage_[static_cast<size_t>(usage)]; }

  size_t capacity_;

  mutable std::mutex mutex_;
  size_t used_bytes_ = 0;
  std::array<size_t, 3> bytes_by_usage_{};
  size_t peak_since_trim_ = 0;

  int running_step_count_ = 0;
  int exclusive_step_count_ = 0;  ///< Waiting or running.
  std::condition_variable step_finished_;
};

}  // namespace catamount::scheduler
