#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "catamount/cores.h"

namespace catamount {

/// A model that submits tasks to a group.
struct Member {
  enum class State { kStarted, kStopped, kUnloaded };

  /// Throws InputError unless it is started.
  void CheckStarted() const;

  std::string name;
  std::atomic<State> state = State::kStarted;
};

/// A group's task queue and dispatch thread, which starts on demand and sleeps when idle.
///
/// One task runs at a time: in FIFO order within a member, and round-robin across members.
class TaskScheduler : public std::enable_shared_from_this<TaskScheduler> {
 public:
  /// The thread is pinned to `cpu`, if there is one.
  explicit TaskScheduler(std::optional<int> cpu) : cpu_(cpu) {}

  /// Queues `task`, which must not throw, and must keep `member` alive.
  void Post(const Member& member, std::function<void()> task);

  /// Runs `task` and waits for it. It runs inline if the caller is already inside a task, or if the
  /// group is unpinned and idle, which saves two thread wake-ups.
  void Call(const Member& member, const std::function<void()>& task);

  /// Waits until `member` has no running or queued task, unless the caller is inside a task.
  void Drain(const Member& member);

  /// Sets the task counts and busy time of `status`.
  void FillStatus(GroupStatus& status);

  /// Stops the thread, which may be the caller. No task may be queued.
  void Close();

 private:
  using Clock = std::chrono::steady_clock;

  struct Task {
    std::function<void()> run;
    std::optional<std::promise<void>> done;
    const void* waiter = nullptr;
  };

  /// A member's queued tasks. It stays at the front while that member's task runs.
  struct ModelQueue {
    const Member* member = nullptr;
    std::list<Task> tasks;
  };

  bool IsInsideTask() const { return runner_ == std::this_thread::get_id(); }
  bool IsRunning() const { return runner_ != std::thread::id(); }
  void EnqueueAndWait(const Member& member, const std::function<void()>& task,
                      std::unique_lock<std::mutex>& lock);
  void Cancel(const Member& member, const void* waiter);
  void Enqueue(const Member& member, Task&& task, std::unique_lock<std::mutex>& lock);
  void RunTask(std::function<void()> task, std::unique_lock<std::mutex>& lock) noexcept;
  void RunLoop();

  std::optional<int> cpu_;
  std::thread thread_;
  bool is_pinned_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable queue_emptied_;
  std::list<ModelQueue> queues_;
  std::thread::id runner_;
  bool closing_ = false;

  int64_t started_count_ = 0;
  Clock::duration busy_{};
  Clock::time_point task_start_;
};

}  // namespace catamount
