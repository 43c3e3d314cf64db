// The threads of a CUDA cluster, as fibers on one host thread.
#pragma once

#include <ucontext.h>

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

namespace catamount::testing {

/// Asynchronous operations in committed groups. Each completes as late as a wait allows.
class AsyncGroups {
 public:
  void Add(std::function<void()> operation) { groups_.back().push_back(std::move(operation)); }
  void Commit() { groups_.emplace_back(); }
  /// Completes the oldest groups, until at most `max_pending` committed ones remain.
  void Wait(size_t max_pending);

 private:
  std::deque<std::vector<std::function<void()>>> groups_{1};  ///< The last is uncommitted.
};

struct CudaThread {
  unsigned index = 0;  ///< In its block.
  unsigned block = 0;  ///< In the grid.
  std::span<std::byte> shared_memory;
  AsyncGroups copies;
  AsyncGroups multiplications;
  bool needs_proxy_fence = false;   ///< Whether it has completed a copy since its last such fence.
  std::span<void* const> operands;  ///< Of its current instruction.
  ucontext_t context;
};

/// A thread runs until it blocks, and the last to arrive at a barrier continues first. Warps thus
/// drift as far apart as their barriers allow, which exposes a missing one.
class Cluster {
 public:
  Cluster(size_t block_count, size_t threads_per_block, size_t shared_bytes);

  /// Runs `kernel` in every thread. Rethrows a thread's exception, and throws Error on a deadlock.
  void Run(unsigned first_block, const std::function<void()>& kernel);

  /// The cluster whose Run is in progress.
  static Cluster& GetCurrent();
  CudaThread& GetThread() { return *current_; }
  size_t threads_per_block() const { return threads_per_block_; }
  size_t thread_count() const { return threads_.size(); }
  /// The dynamic shared memory of the block with `rank` in the cluster.
  std::span<std::byte> GetSharedMemory(size_t rank);

  /// Waits for the aligned group of `group_size` threads that has the caller. The last to arrive
  /// calls `action` with them.
  void Synchronize(size_t group_size,
                   const std::function<void(std::span<CudaThread>)>& action = nullptr);

 private:
  static void EnterThread();
  /// Suspends the current thread, and resumes another, or Run if none can continue.
  void Yield();

  size_t threads_per_block_;
  size_t shared_bytes_;
  std::vector<CudaThread> threads_;
  std::vector<std::byte> shared_memory_;
  std::unique_ptr<std::byte[]> stacks_;
  std::vector<CudaThread*> runnable_;
  std::map<std::pair<size_t, size_t>, size_t> arrival_counts_;  ///< By first thread and group size.
  const std::function<void()>* kernel_ = nullptr;
  CudaThread* current_ = nullptr;
  size_t finished_count_ = 0;
  std::exception_ptr failure_;
  ucontext_t host_context_;
};

}  // namespace catamount::testing
