#include "base/memory.h"

#include <sys/mman.h>

#include <cstdlib>
#include <utility>

#include "base/cgroup.h"
#include "base/check.h"

namespace catamount {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

thread_local MemoryAccountScope* innermost_account_scope = nullptr;

void CheckAllocated(bool allocated, size_t bytes) {
  Check<Error>(allocated, "out of memory: could not allocate {} bytes", bytes);
}

/// The kernel would grant a request above the limit, and kill the process when it is used.
MemoryReservation ReserveAllocation(size_t bytes) {
  constexpr size_t kMinCheckedBytes = size_t{16} << 20;
  MemoryReservation reservation(bytes);
  if (bytes < kMinCheckedBytes) return reservation;
  static const uint64_t limit = GetMemoryLimit();
  Check<Error>(bytes < limit, "out of memory: could not allocate {} bytes; the limit is {} bytes",
               bytes, limit);
  return reservation;
}

}  // namespace

MemoryAccountScope::MemoryAccountScope(std::shared_ptr<MemoryAccount> account)
    : account_(std::move(account)), outer_(std::exchange(innermost_account_scope, this)) {}

MemoryAccountScope::~MemoryAccountScope() { innermost_account_scope = outer_; }

std::shared_ptr<MemoryAccount> MemoryAccountScope::GetActiveAccount() {
  return innermost_account_scope == nullptr ? nullptr : innermost_account_scope->account_;
}

MemoryReservation::MemoryReservation(size_t bytes, std::shared_ptr<MemoryAccount> account)
    : account_(std::move(account)) {
  Resize(bytes);
}

MemoryReservation::~MemoryReservation() {
  if (account_ != nullptr && size_ > 0) account_->Release(size_);
}

void MemoryReservation::Resize(size_t bytes) {
  if (account_ != nullptr && bytes > size_) account_->Charge(bytes - size_);
  if (account_ != nullptr && bytes < size_) account_->Release(size_ - bytes);
  size_ = bytes;
}

// Each deleter owns the reservation, which is therefore released after the memory.

std::shared_ptr<std::byte> Allocate(size_t bytes) {
  MemoryReservation reservation = ReserveAllocation(bytes);
  // Whole cache lines, so that no two allocations share one.
  const size_t size = (bytes / kAlignment + 1) * kAlignment;
  // glibc 2.36's aligned_alloc cannot reuse a freed block for another of the same size.
  size_t space = size + kAlignment;
  void* memory = std::malloc(space);
  CheckAllocated(memory != nullptr, bytes);
  const std::shared_ptr<void> block(memory, [charge = std::move(reservation)](void* start) mutable {
    std::free(start);
    charge.Resize(0);
  });
  return {block, static_cast<std::byte*>(std::align(kAlignment, size, memory, space))};
}

std::shared_ptr<std::byte> AllocatePages(size_t bytes) {
  if (bytes < kHugePageBytes / 2) return Allocate(bytes);
  MemoryReservation reservation = ReserveAllocation(bytes);
  size_t space = bytes + 2 * kHugePageBytes;
  void* memory = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CheckAllocated(memory != MAP_FAILED, bytes);
  const std::shared_ptr<void> mapping(
      memory, [space, charge = std::move(reservation)](void* start) mutable {
        munmap(start, space);
        charge.Resize(0);
      });
  madvise(memory, space, MADV_HUGEPAGE);
  return {mapping, static_cast<std::byte*>(std::align(kHugePageBytes, bytes, memory, space))};
}

}  // namespace catamount
