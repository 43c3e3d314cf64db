#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>

#include "cores/fork.h"

namespace catamount {

/// Parallel work in stages. The tasks of a stage run concurrently, in any order, after all tasks of
/// earlier stages have finished.
class Job {
 public:
  static constexpr int kMaxTasks = 1 << 19;

  /// The number of tasks in each stage, at most kMaxTasks.
  virtual std::span<const int> stages() const = 0;
  /// `worker` is less than the pool's size, and runs one task at a time.
  virtual void Run(int stage, int task, int worker) const noexcept = 0;

 protected:
  ~Job() = default;
};

/// A work-stealing thread pool, and its scratch arena. The calling thread is worker 0.
///
/// The other workers wake once per job, spin until 50 microseconds after it ends, and then sleep.
/// Each starts on its own contiguous range of a stage, for cache locality, and then steals from the
/// others. No worker waits for one that holds no task, so a late wake-up delays nothing. The pool
/// keeps working in a forked child, unpinned.
class ThreadPool {
 public:
  static constexpr int kMaxSize = 1024;

  /// Throws InputError unless `size` is from 1 to kMaxSize.
  explicit ThreadPool(int size);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Waits for exclusive use. Threads that share the pool must hold this to call the methods below.
  [[nodiscard]] std::unique_lock<std::mutex> AcquireLock();

  /// Pins worker i to cpus[i], except worker 0. `cpus` has size() entries.
  void Pin(std::span<const int> cpus);

  /// Returns an aligned, uninitialized arena of at least `bytes`, valid until the next call. It
  /// allocates only to grow.
  std::byte* GetMemory(size_t bytes);
  /// Returns the arena's size in bytes.
  size_t GetMemorySize();
  /// Frees the arena until it is next requested.
  void ReleaseMemory();

  /// Runs `job` to its end without allocating. Tasks see denormal floats as zero; the caller's
  /// floating-point state is restored. The caller can be interrupted between tasks.
  void Run(const Job& job);
  /// Runs `task` for each index below `count`, and rethrows the lowest index's exception.
  void ForEach(int count, const std::function<void(int)>& task);

 private:
  class Impl;

  int size_;
  PerProcess<Impl> impl_;
};

}  // namespace catamount
