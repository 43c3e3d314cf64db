#include "catamount/interrupt.h"

#include <ctime>
#include <utility>

namespace catamount {
namespace {

thread_local InterruptScope* innermost_scope = nullptr;

/// Returns the time of the last scheduler tick, which is much cheaper to read than steady_clock.
std::chrono::nanoseconds GetCoarseTime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

InterruptScope::InterruptScope(std::function<void()> check)
    : check_(std::move(check)),
      next_check_time_(GetCoarseTime() + kInterval),
      outer_(std::exchange(innermost_scope, this)) {}

InterruptScope::~InterruptScope() { innermost_scope = outer_; }

void CheckInterrupt() {
  InterruptScope* scope = innermost_scope;
  if (scope == nullptr) return;
  if (scope->exception_) std::rethrow_exception(scope->exception_);
  const std::chrono::nanoseconds now = GetCoarseTime();
  if (now < scope->next_check_time_) return;
  scope->next_check_time_ = now + InterruptScope::kInterval;
  try {
    scope->check_();
  } catch (const std::exception&) {
    scope->exception_ = std::current_exception();
    throw;
  }
}

}  // namespace catamount
