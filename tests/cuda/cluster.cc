#include "cuda/cluster.h"

#include <algorithm>
#include <utility>

#include "base/check.h"

namespace catamount::testing {
namespace {

constexpr size_t kStackBytes = 128 << 10;

Cluster* current_cluster = nullptr;

void InitializeContext(ucontext_t& context, std::byte* stack, void (*entry)()) {
  getcontext(&context);
  context.uc_stack = {.ss_sp = stack, .ss_size = kStackBytes};
  makecontext(&context, entry, 0);
}

}  // namespace

void AsyncGroups::Wait(size_t max_pending) {
  for (; groups_.size() > max_pending + 1; groups_.pop_front()) {
    for (const auto& operation : groups_.front()) operation();
  }
}

Cluster::Cluster(size_t block_count, size_t threads_per_block, size_t shared_bytes)
    : threads_per_block_(threads_per_block),
      shared_bytes_(shared_bytes),
      threads_(block_count * threads_per_block),
      shared_memory_(block_count * shared_bytes),
      stacks_(std::make_unique_for_overwrite<std::byte[]>(threads_.size() * kStackBytes)) {}

Cluster& Cluster::GetCurrent() { return *current_cluster; }

std::span<std::byte> Cluster::GetSharedMemory(size_t rank) {
  return std::span(shared_memory_).subspan(rank * shared_bytes_, shared_bytes_);
}

void Cluster::Run(unsigned first_block, const std::function<void()>& kernel) {
  current_cluster = this;
  kernel_ = &kernel;
  finished_count_ = 0;
  std::ranges::fill(shared_memory_, std::byte{0xff});  // NaN, in every float type.
  for (size_t i = 0; i < threads_.size(); ++i) {
    CudaThread& thread = threads_[i] = {};
    thread.index = i % threads_per_block_;
    thread.block = first_block + i / threads_per_block_;
    thread.shared_memory = GetSharedMemory(i / threads_per_block_);
    InitializeContext(thread.context, &stacks_[i * kStackBytes], EnterThread);
    runnable_.push_back(&thread);
  }
  Yield();
  if (failure_) std::rethrow_exception(failure_);
  Check<Error>(finished_count_ == threads_.size(), "deadlock: {} of {} threads wait at a barrier",
               threads_.size() - finished_count_, threads_.size());
}

void Cluster::EnterThread() {
  Cluster& cluster = GetCurrent();
  try {
    (*cluster.kernel_)();
    ++cluster.finished_count_;
  } catch (...) {
    cluster.failure_ = std::current_exception();
    cluster.runnable_.clear();
  }
  cluster.Yield();
}

void Cluster::Yield() {
  CudaThread* previous = std::exchange(current_, runnable_.empty() ? nullptr : runnable_.back());
  if (current_ != nullptr) runnable_.pop_back();
  swapcontext(previous != nullptr ? &previous->context : &host_context_,
              current_ != nullptr ? &current_->context : &host_context_);
}

void Cluster::Synchronize(size_t group_size,
                          const std::function<void(std::span<CudaThread>)>& action) {
  const size_t first = (current_ - threads_.data()) / group_size * group_size;
  size_t& arrival_count = arrival_counts_[{first, group_size}];
  if (++arrival_count < group_size) return Yield();
  arrival_count = 0;
  const std::span group = std::span(threads_).subspan(first, group_size);
  if (action) action(group);
  for (CudaThread& thread : group) {
    if (&thread != current_) runnable_.push_back(&thread);
  }
}

}  // namespace catamount::testing
