#pragma once

#include <sys/eventfd.h>

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "base/file_descriptor.h"
#include "server/http.h"

namespace catamount::server {

/// Passes responses from any thread to the I/O thread.
class CompletionQueue {
 public:
  struct Completion {
    uint64_t connection_id;
    Response response;
  };

  void Push(Completion completion) {
    {
      const std::scoped_lock lock(mutex_);
      completions_.push_back(std::move(completion));
    }
    Notify();
  }

  std::vector<Completion> PopAll() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(completions_, {});
  }

  /// Triggers an edge on event_descriptor(). Async-signal-safe.
  void Notify() const { eventfd_write(event_.get(), 1); }
  int event_descriptor() const { return event_.get(); }

 private:
  FileDescriptor event_{eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd"};
  std::mutex mutex_;
  std::vector<Completion> completions_;
};

}  // namespace catamount::server
