#pragma once

#include <cstddef>
#include <memory>

namespace catamount {

/// The alignment of every allocation: a cache line, and the widest vector.
inline constexpr size_t kAlignment = 64;

/// Limits the memory that is charged to it. Implementations are thread-safe.
class MemoryAccount {
 public:
  virtual ~MemoryAccount() = default;
  /// Throws if `bytes` do not fit.
  virtual void Charge(size_t bytes) = 0;
  virtual void Release(size_t bytes) noexcept = 0;
};

/// During its lifetime, this thread's calls of Allocate and AllocatePages are charged to `account`,
/// unless that is null.
class MemoryAccountScope {
 public:
  explicit MemoryAccountScope(std::shared_ptr<MemoryAccount> account);
  MemoryAccountScope(const MemoryAccountScope&) = delete;
  MemoryAccountScope& operator=(const MemoryAccountScope&) = delete;
  ~MemoryAccountScope();

  /// Returns the account of this thread's innermost scope, or null.
  static std::shared_ptr<MemoryAccount> GetActiveAccount();

 private:
  std::shared_ptr<MemoryAccount> account_;
  MemoryAccountScope* outer_;
};

/// Bytes that stay charged to an account until it is destroyed. A null account accepts any size.
class MemoryReservation {
 public:
  explicit MemoryReservation(size_t bytes = 0, std::shared_ptr<MemoryAccount> account =
                                                   MemoryAccountScope::GetActiveAccount());
  MemoryReservation(MemoryReservation&& other) noexcept = default;
  MemoryReservation& operator=(MemoryReservation&&) = delete;
  ~MemoryReservation();

  size_t size() const { return size_; }
  /// Throws as MemoryAccount::Charge does, and then keeps its size.
  void Resize(size_t bytes);

 private:
  std::shared_ptr<MemoryAccount> account_;
  size_t size_ = 0;
};

/// Allocates uninitialized memory, aligned to kAlignment. Throws Error if the allocation fails or
/// `bytes` exceeds the process's cgroup memory limit.
std::shared_ptr<std::byte> Allocate(size_t bytes);

/// As Allocate, for long-lived weights and arenas. Large allocations use transparent huge pages.
std::shared_ptr<std::byte> AllocatePages(size_t bytes);

}  // namespace catamount
