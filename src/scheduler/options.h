#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catamount/cores.h"

namespace catamount::scheduler {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline Clock::time_point AddDuration(Clock::time_point start, Seconds duration) {
  return start + std::chrono::duration_cast<Clock::duration>(duration);
}

/// The conditions under which dynamic batching is enabled for a model.
struct BatchingOptions {
  int max_batch_size = 8;
  /// Whether a batch's outputs may differ by rounding from those of unbatched runs.
  bool allow_inexact = false;
  /// Upper bound on batched time / unbatched time. The first request of a batch waits for the
  /// others, so a smaller gain does not justify the added latency.
  double max_time_ratio = 0.9;
  /// A model with a longer run time is compute-bound, so no batch size is measured.
  Seconds max_run_time{0.05};
};

/// The core groups that hold a model's replicas. By default, every group holds one.
struct ReplicaPlacement {
  std::vector<int> groups;           ///< Indices of the eligible groups; empty for all.
  std::optional<int> replica_count;  ///< Uses only this many of them, chosen round-robin.
};

struct SchedulerOptions {
  std::vector<CoreGroup> groups;
  /// By model name. The entry with the empty name applies to all other models.
  std::map<std::string, ReplicaPlacement> placements;
  BatchingOptions batching;
  int max_queue_size = 256;  ///< Requests per model.
  /// The process's memory limit in bytes. The default is GetMemoryLimit().
  std::optional<uint64_t> max_memory;
};

}  // namespace catamount::scheduler
