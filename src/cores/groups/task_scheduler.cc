#include "cores/groups/task_scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/check.h"
#include "catamount/interrupt.h"
#include "cores/affinity.h"

namespace catamount {

void Member::CheckStarted() const {
  const State current = state;
  Check<InputError>(current == State::kStarted, "the model '{}' is {}", name,
                    current == State::kStopped ? "stopped" : "unloaded");
}

void TaskScheduler::Post(const Member& member, std::function<void()> task) {
  Task queued = {std::move(task)};  // If rejected, it is destroyed outside the lock.
  std::unique_lock lock(mutex_);
  Enqueue(member, std::move(queued), lock);
}

void TaskScheduler::Call(const Member& member, const std::function<void()>& task) {
  std::unique_lock lock(mutex_);
  if (IsInsideTask()) {
    // An accepted task runs to completion, even if its member has since been stopped.
    if (queues_.front().member != &member) member.CheckStarted();
    lock.unlock();
    task();
    return;
  }

  std::exception_ptr error;
  const auto guarded = [&] {
    try {
      task();
    } catch (...) {
      error = std::current_exception();
    }
  };
  if (!cpu_ && queues_.empty()) {
    member.CheckStarted();
    queues_.push_back({&member});
    RunTask(guarded, lock);
    if (!queues_.empty()) has_work_.notify_one();
  } else {
    EnqueueAndWait(member, guarded, lock);
  }
  if (error) std::rethrow_exception(error);
}

/// Queues `task` and waits. Interrupting the caller cancels it if queued, else interrupts it.
void TaskScheduler::EnqueueAndWait(const Member& member, const std::function<void()>& task,
                                   std::unique_lock<std::mutex>& lock) {
  std::atomic<bool> is_interrupted = false;
  const auto interruptible = [&] {
    const InterruptScope scope([&] {
      if (is_interrupted) throw std::runtime_error("the caller was interrupted");
    });
    task();
  };
  std::promise<void> done;
  const std::future<void> finished = done.get_future();
  Enqueue(member, {interruptible, std::move(done), &finished}, lock);
  try {
    while (finished.wait_for(InterruptScope::kInterval) != std::future_status::ready) {
      CheckInterrupt();
    }
  } catch (const std::exception&) {
    is_interrupted = true;
    Cancel(member, &finished);  // This breaks the promise, which also ends the wait.
    finished.wait();
    throw;
  }
}

/// Removes the task for which `waiter` waits, unless it has started.
void TaskScheduler::Cancel(const Member& member, const void* waiter) {
  const std::scoped_lock lock(mutex_);
  const auto queue = std::ranges::find(queues_, &member, &ModelQueue::member);
  if (queue == queues_.end()) return;
  std::erase_if(queue->tasks, [&](const Task& task) { return task.waiter == waiter; });
  if (queue->tasks.empty() && !(IsRunning() && queue == queues_.begin())) {
    queues_.erase(queue);
    queue_emptied_.notify_all();
  }
}

void TaskScheduler::Drain(const Member& member) {
  std::unique_lock lock(mutex_);
  queue_emptied_.wait(lock, [&] {
    return IsInsideTask() ||
           std::ranges::find(queues_, &member, &ModelQueue::member) == queues_.end();
  });
}

void TaskScheduler::FillStatus(GroupStatus& status) {
  const std::scoped_lock lock(mutex_);
  status.waiting = 0;
  for (const ModelQueue& queue : queues_) status.waiting += std::ssize(queue.tasks);
  status.turns = started_count_;
  const Clock::duration busy = IsRunning() ? busy_ + (Clock::now() - task_start_) : busy_;
  status.busy_seconds = std::chrono::duration<double>(busy).count();
}

void TaskScheduler::Close() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  has_work_.notify_one();
  if (thread_.get_id() == std::this_thread::get_id()) thread_.detach();
  if (thread_.joinable()) thread_.join();
}

/// Unlocks before notifying, so that the woken thread does not block on the mutex.
void TaskScheduler::Enqueue(const Member& member, Task&& task, std::unique_lock<std::mutex>& lock) {
  member.CheckStarted();
  if (!thread_.joinable()) {
    thread_ = std::thread(&TaskScheduler::RunLoop, shared_from_this());
    pthread_setname_np(thread_.native_handle(), "catamount-group");
  }
  if (cpu_ && !is_pinned_) PinThread(thread_, *cpu_);
  is_pinned_ = cpu_.has_value();

  auto queue = std::ranges::find(queues_, &member, &ModelQueue::member);
  if (queue == queues_.end()) queue = queues_.insert(queue, {&member});
  queue->tasks.push_back(std::move(task));
  lock.unlock();
  has_work_.notify_one();
}

/// Runs `task` for the front queue, then moves that queue to the back (round robin).
void TaskScheduler::RunTask(std::function<void()> task,
                            std::unique_lock<std::mutex>& lock) noexcept {
  runner_ = std::this_thread::get_id();
  task_start_ = Clock::now();
  ++started_count_;
  lock.unlock();
  task();
  task = nullptr;  // This may destroy the member, and close this scheduler.
  lock.lock();
  busy_ += Clock::now() - task_start_;
  runner_ = {};
  if (queues_.front().tasks.empty()) {
    queues_.pop_front();
    queue_emptied_.notify_all();
  } else {
    queues_.splice(queues_.end(), queues_, queues_.begin());
  }
}

void TaskScheduler::RunLoop() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_work_.wait(lock, [this] { return closing_ || (!queues_.empty() && !IsRunning()); });
    if (closing_) return;
    Task task = std::move(queues_.front().tasks.front());
    queues_.front().tasks.pop_front();
    RunTask(std::exchange(task.run, nullptr), lock);
    lock.unlock();
    if (task.done) task.done->set_value();
  }
}

}  // namespace catamount
