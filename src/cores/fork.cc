#include "cores/fork.h"

#include <pthread.h>

namespace catamount {
namespace {

struct ForkState {
  std::mutex mutex;
  std::atomic<int> depth = 0;
};

ForkState& GetForkState() {
  static ForkState state;
  const auto in_child = [] {
    ++state.depth;
    state.mutex.unlock();
  };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { state.mutex.lock(); }, [] { state.mutex.unlock(); }, in_child);
  return state;
}

}  // namespace

int GetForkDepth() { return GetForkState().depth; }

std::unique_lock<std::mutex> BlockForks() { return std::unique_lock(GetForkState().mutex); }

}  // namespace catamount
