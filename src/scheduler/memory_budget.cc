#include "scheduler/memory_budget.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "base/check.h"

namespace catamount::scheduler {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
/// The margin is this plus an eighth of the process's limit.
constexpr size_t kFixedMarginBytes = 24 * kMebibyte;
constexpr size_t kMinTrimBytes = 16 * kMebibyte;

std::string FormatMebibytes(size_t bytes) {
  return fmt::format("{:.1f} MiB", static_cast<double>(bytes) / kMebibyte);
}

size_t ComputeBudgetCapacity(uint64_t process_limit) {
  const size_t margin = kFixedMarginBytes + process_limit / 8;
  Check<InputError>(process_limit > margin, "a memory limit of {} is too small for a server",
                    FormatMebibytes(process_limit));
  return process_limit - margin;
}

}  // namespace

class MemoryBudget::Account final : public MemoryAccount {
 public:
  Account(std::shared_ptr<MemoryBudget> budget, Usage usage, size_t held_bytes)
      : budget_(std::move(budget)), usage_(usage), held_bytes_(held_bytes) {}

  void Charge(size_t bytes) override { budget_->Charge(*this, bytes); }
  void Release(size_t bytes) noexcept override { budget_->Release(*this, bytes); }

 private:
  friend class MemoryBudget;

  std::shared_ptr<MemoryBudget> budget_;
  Usage usage_;
  size_t held_bytes_;  ///< The budget's mutex guards it.
};

/// A readers-writer lock that prefers writers, so that a steady load cannot starve an exclusive
/// step.
class MemoryBudget::StepLock {
 public:
  StepLock(MemoryBudget& budget, bool is_exclusive)
      : budget_(&budget), is_exclusive_(is_exclusive) {
    std::unique_lock lock(budget.mutex_);
    if (is_exclusive) ++budget.exclusive_step_count_;
    const int& blocker_count =
        is_exclusive ? budget.running_step_count_ : budget.exclusive_step_count_;
    budget.step_finished_.wait(lock, [&] { return blocker_count == 0; });
    ++budget.running_step_count_;
  }
  StepLock(const StepLock&) = delete;
  StepLock& operator=(const StepLock&) = delete;
  ~StepLock() {
    const std::scoped_lock lock(budget_->mutex_);
    --budget_->running_step_count_;
    if (is_exclusive_) --budget_->exclusive_step_count_;
    budget_->step_finished_.notify_all();
  }

 private:
  MemoryBudget* budget_;
  bool is_exclusive_;
};

MemoryBudget::MemoryBudget(uint64_t process_limit)
    : capacity_(ComputeBudgetCapacity(process_limit)) {}

size_t MemoryBudget::GetUsedBytes() const {
  const std::scoped_lock lock(mutex_);
  return used_bytes_;
}

std::shared_ptr<MemoryAccount> MemoryBudget::OpenAccount(Usage usage, size_t body_bytes) {
  return std::make_shared<Account>(shared_from_this(), usage, body_bytes);
}

void MemoryBudget::Charge(Account& account, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const bool is_model = account.usage_ == Usage::kModel;
  size_t& usage_bytes = GetUsageCounter(account.usage_);
  size_t max_bytes = capacity_ - GetUsageCounter(Usage::kModel);
  if (is_model) max_bytes += account.held_bytes_;
  if (account.usage_ == Usage::kBody) max_bytes /= 2;

  if (const size_t needed = account.held_bytes_ + bytes; needed > max_bytes) {
    constexpr std::array kSubjects = {"the model", "the body", "the request"};
    throw MemoryBudgetError(
        fmt::format("{} needs at least {} of memory, but the server's memory budget of {} leaves "
                    "it at most {}",
                    kSubjects[static_cast<size_t>(account.usage_)], FormatMebibytes(needed),
                    FormatMebibytes(capacity_), FormatMebibytes(max_bytes)),
        /*is_transient=*/false);
  }
  if (used_bytes_ + bytes > capacity_ || (!is_model && usage_bytes + bytes > max_bytes)) {
    throw MemoryBudgetError(
        fmt::format("other requests are using the server's memory budget of {}, and this one needs "
                    "{} more",
                    FormatMebibytes(capacity_), FormatMebibytes(bytes)),
        /*is_transient=*/true);
  }
  account.held_bytes_ += bytes;
  usage_bytes += bytes;
  used_bytes_ += bytes;
  peak_since_trim_ = std::max(peak_since_trim_, used_bytes_);
}

void MemoryBudget::Release(Account& account, size_t bytes) {
  {
    const std::scoped_lock lock(mutex_);
    account.held_bytes_ -= bytes;
    GetUsageCounter(account.usage_) -= bytes;
    used_bytes_ -= bytes;
    // malloc keeps freed blocks resident. They are returned to the kernel before they can fill the
    // margin, and when a burst has ended, but not for the fluctuations of a steady load.
    const size_t freed_bytes = peak_since_trim_ - used_bytes_;
    const bool has_burst_ended = freed_bytes >= 3 * (used_bytes_ - GetUsageCounter(Usage::kModel));
    if (freed_bytes < kMinTrimBytes || (!has_burst_ended && freed_bytes < capacity_ / 16)) return;
    peak_since_trim_ = used_bytes_;
  }
  malloc_trim(0);
}

void MemoryBudget::RunStep(const std::shared_ptr<MemoryAccount>& account,
                           const std::function<void()>& step) {
  const MemoryAccountScope scope(account);
  try {
    const StepLock lock(*this, /*is_exclusive=*/false);
    return step();
  } catch (const MemoryBudgetError& error) {
    if (!error.is_transient()) throw;
  }
  const StepLock lock(*this, /*is_exclusive=*/true);
  step();
}

}  // namespace catamount::scheduler
