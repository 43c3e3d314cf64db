#include "cores/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/integer.h"
#include "base/memory.h"
#include "catamount/interrupt.h"
#include "cores/affinity.h"
#include "cores/processor.h"

namespace catamount {
namespace {

template <class Condition>
void SpinUntil(const Condition& condition) {
  // After a short spin, yield: the awaited thread may need this core.
  constexpr int kSpinsBeforeYield = 2000;
  for (int spins = 0; !condition();) {
    if (spins < kSpinsBeforeYield) {
      ++spins;
      PauseCpu();
    } else {
      std::this_thread::yield();
    }
  }
}

/// One worker's range of tasks in each stage, for work stealing. The owner takes from the front,
/// and other workers from the back.
class alignas(kAlignment) TaskRange {
 public:
  void Reset() { state_.store(0, std::memory_order_relaxed); }

  /// Returns an unclaimed index below `size`, or -1.
  int Take(int stage, int size, bool is_owner) {
    uint64_t seen = state_.load(std::memory_order_relaxed);
    for (;;) {
      const auto seen_stage = static_cast<int>(seen >> (2 * kBits));
      const uint64_t now = seen_stage < stage ? static_cast<uint64_t>(stage) << (2 * kBits) : seen;
      const auto front = static_cast<int>(now & kMask);
      const auto back = static_cast<int>((now >> kBits) & kMask);
      if (seen_stage > stage || front + back == size) return -1;
      if (state_.compare_exchange_weak(seen, now + (is_owner ? 1 : kMask + 1),
                                       std::memory_order_relaxed)) {
        return is_owner ? front : size - 1 - back;
      }
    }
  }

 private:
  static constexpr int kBits = 20;
  static constexpr uint64_t kMask = (uint64_t{1} << kBits) - 1;
  static_assert(Job::kMaxTasks <= kMask);

  /// Packs the stage, the count taken from the back, and the count taken from the front.
  std::atomic<uint64_t> state_ = 0;
};

/// A single-stage job that calls a function, and keeps the exception of the lowest task index.
class ParallelFor final : public Job {
 public:
  ParallelFor(int count, const std::function<void(int)>& task) : count_(count), task_(task) {}

  std::span<const int> stages() const override { return {&count_, 1}; }
  void Run(int /*stage*/, int task, int /*worker*/) const noexcept override {
    try {
      task_(task);
    } catch (...) {
      errors_[task] = std::current_exception();
    }
  }
  void Rethrow() const {
    for (const std::exception_ptr& error : errors_) {
      if (error) std::rethrow_exception(error);
    }
  }

 private:
  int count_;
  const std::function<void(int)>& task_;
  mutable std::vector<std::exception_ptr> errors_ = std::vector<std::exception_ptr>(count_);
};

}  // namespace

/// The per-process state of a pool.
class ThreadPool::Impl {
 public:
  Impl() = default;
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  ~Impl() {
    UpdateAndNotify([this] { stopping_ = true; });
    for (std::thread& thread : threads_) thread.join();
  }

  void Run(const Job& job, int size) {
    const auto stages = job.stages();
    if (size == 1 || std::ranges::all_of(stages, [](int tasks) { return tasks <= 1; })) {
      for (int stage = 0; stage < std::ssize(stages); ++stage) {
        for (int task = 0; task < stages[stage]; ++task) {
          CheckInterrupt();
          job.Run(stage, task, 0);
        }
      }
      return;
    }
    if (ranges_.empty()) ranges_ = std::vector<TaskRange>(size);
    while (threads_.size() + 1 < ranges_.size()) {
      threads_.emplace_back(&Impl::RunWorker, this, static_cast<int>(threads_.size()) + 1);
      if (!cpus_.empty()) PinThread(threads_.back(), cpus_[threads_.size()]);
    }
    for (TaskRange& range : ranges_) range.Reset();
    done_ = 0;
    is_cancelled_ = false;
    job_ = &job;
    UpdateAndNotify([this] { ++jobs_started_; });
    RunTasks(job, 0);
    job_ = nullptr;
    SpinUntil([this] { return working_ == 0; });
    if (interruption_) std::rethrow_exception(std::exchange(interruption_, nullptr));
  }

 private:
  friend class ThreadPool;

  template <class Change>
  void UpdateAndNotify(const Change& change) {
    {
      const std::scoped_lock lock(signal_mutex_);
      change();
    }
    signalled_.notify_all();
  }

  void RunWorker(int worker) {
    const FlushDenormals flush;
    for (uint64_t jobs_seen = 0;;) {
      {
        std::unique_lock lock(signal_mutex_);
        signalled_.wait(lock, [&] { return stopping_ || jobs_started_ != jobs_seen; });
        if (stopping_) return;
        jobs_seen = jobs_started_;
      }
      // Run clears `job_` before reading `working_`, so it waits for each worker that saw the job.
      ++working_;
      if (const Job* job = job_) RunTasks(*job, worker);
      --working_;
      // A wake-up takes longer than the gap between back-to-back runs, so spin for that long.
      constexpr std::chrono::microseconds kSpinTime(50);
      const auto end = std::chrono::steady_clock::now() + kSpinTime;
      while (jobs_started_ == jobs_seen && std::chrono::steady_clock::now() < end) {
        std::this_thread::yield();
      }
    }
  }

  /// Only the calling thread polls for interrupts. After one, tasks are counted but not run.
  bool IsCancelled(int worker) {
    try {
      if (worker == 0 && !interruption_) CheckInterrupt();
    } catch (const std::exception&) {
      interruption_ = std::current_exception();
      is_cancelled_ = true;
    }
    return is_cancelled_.load(std::memory_order_relaxed);
  }

  void RunTasks(const Job& job, int worker) {
    const auto stages = job.stages();
    const auto size = std::ssize(ranges_);
    int64_t target = 0;
    for (int stage = 0; stage < std::ssize(stages); ++stage) {
      const int64_t tasks = stages[stage];
      target += tasks;
      for (int64_t offset = 0; offset < size && done_.load(std::memory_order_relaxed) < target;
           ++offset) {
        const int64_t owner = (worker + offset) % size;
        const auto begin = static_cast<int>(CeilDiv(tasks * owner, size));
        const auto end = static_cast<int>(CeilDiv(tasks * (owner + 1), size));
        int64_t finished = 0;
        for (int index = 0; (index = ranges_[owner].Take(stage, end - begin, offset == 0)) >= 0;) {
          if (!IsCancelled(worker)) job.Run(stage, begin + index, worker);
          ++finished;
        }
        if (finished > 0) done_.fetch_add(finished, std::memory_order_release);
      }
      SpinUntil([&] { return done_.load(std::memory_order_acquire) >= target; });
    }
  }

  alignas(kAlignment) std::atomic<int64_t> done_ = 0;  ///< Tasks finished, over all stages.
  alignas(kAlignment) std::atomic<const Job*> job_ = nullptr;
  std::atomic<int> working_ = 0;
  std::atomic<bool> is_cancelled_ = false;
  std::exception_ptr interruption_;
  std::vector<TaskRange> ranges_;
  std::vector<std::thread> threads_;
  std::vector<int> cpus_;

  std::mutex signal_mutex_;
  std::condition_variable signalled_;
  std::atomic<uint64_t> jobs_started_ = 0;
  bool stopping_ = false;

  std::mutex gate_;
  std::mutex job_mutex_;
  struct Arena {
    std::shared_ptr<std::byte> data;
    size_t size = 0;
  } arena_;
};

ThreadPool::ThreadPool(int size) : size_(size) {
  Check<InputError>(size >= 1 && size <= kMaxSize, "cores must be from 1 to {}, but is {}",
                    kMaxSize, size);
}

ThreadPool::~ThreadPool() = default;

std::unique_lock<std::mutex> ThreadPool::AcquireLock() {
  // The next waiter holds `gate_`, so a thread that runs jobs back to back cannot starve it.
  const std::scoped_lock next(impl_->gate_);
  return std::unique_lock(impl_->job_mutex_);
}

void ThreadPool::Pin(std::span<const int> cpus) {
  impl_->cpus_.assign(cpus.begin(), cpus.end());
  for (size_t i = 0; i < impl_->threads_.size(); ++i) PinThread(impl_->threads_[i], cpus[i + 1]);
}

std::byte* ThreadPool::GetMemory(size_t bytes) {
  Impl::Arena& arena = impl_->arena_;
  if (arena.data == nullptr || bytes > arena.size) {
    arena = {};  // Frees the old arena before the new one is allocated.
    arena = {AllocatePages(bytes), bytes};
  }
  return arena.data.get();
}

size_t ThreadPool::GetMemorySize() { return impl_->arena_.size; }
void ThreadPool::ReleaseMemory() { impl_->arena_ = {}; }

void ThreadPool::Run(const Job& job) {
  const FlushDenormals flush;
  impl_->Run(job, size_);
}

void ThreadPool::ForEach(int count, const std::function<void(int)>& task) {
  Check<InputError>(count >= 0 && count <= Job::kMaxTasks,
                    "the number of tasks must be from 0 to {}, but is {}", Job::kMaxTasks, count);
  const ParallelFor loop(count, task);
  Run(loop);
  loop.Rethrow();
}

}  // namespace catamount
