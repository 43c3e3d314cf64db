// State that stays usable in the child of a fork.
#pragma once

#include <atomic>
#include <mutex>

namespace catamount {

/// Returns the number of forks between the original process and this one.
int GetForkDepth();

/// Locks the global mutex that fork() acquires, so that a child sees the guarded state consistent.
/// Hold it briefly, and acquire no other lock under it.
[[nodiscard]] std::unique_lock<std::mutex> BlockForks();

/// One default-constructed T per process. An instance inherited through fork() has lost its threads
/// and may hold locks forever. It can be neither used nor destroyed, so it is leaked.
template <class T>
class PerProcess {
 public:
  PerProcess() = default;
  PerProcess(const PerProcess&) = delete;
  PerProcess& operator=(const PerProcess&) = delete;
  ~PerProcess() {
    if (slot_.load()->depth == GetForkDepth()) delete slot_;
  }

  T& operator*() {
    if (Slot* seen = slot_; seen->depth != GetForkDepth()) {
      Slot* fresh = new Slot;
      if (!slot_.compare_exchange_strong(seen, fresh)) delete fresh;
    }
    return slot_.load()->value;
  }
  T* operator->() { return &**this; }

 private:
  struct Slot {
    T value;
    int depth = GetForkDepth();
  };

  std::atomic<Slot*> slot_ = new Slot;
};

}  // namespace catamount
