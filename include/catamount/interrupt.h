// Cancellation of long-running calls.
#pragma once

#include <chrono>
#include <exception>
#include <functional>

namespace catamount {

/// During the lifetime of this scope, Catamount calls made by this thread invoke `check` on this
/// thread about once per kInterval. To cancel the call, `check` throws a std::exception other than
/// an Error, which propagates to the caller. Models remain usable, and a file that was being saved
/// keeps its old contents.
///
/// `check` may be called during inference, so it must not use a model.
class InterruptScope {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  explicit InterruptScope(std::function<void()> check);
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
  ~InterruptScope();

 private:
  friend void CheckInterrupt();

  std::function<void()> check_;
  std::chrono::nanoseconds next_check_time_;
  std::exception_ptr exception_;
  InterruptScope* outer_;
};

/// Calls the `check` of this thread's innermost scope if kInterval has elapsed; otherwise it takes
/// nanoseconds. After `check` has thrown, every call rethrows that exception.
void CheckInterrupt();

}  // namespace catamount
