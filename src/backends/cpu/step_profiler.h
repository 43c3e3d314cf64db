#pragma once

#include <chrono>
#include <vector>

#include "backends/cpu/roofline.h"
#include "catamount/profile.h"

namespace catamount::cpu {

/// Times the steps of one run from inside the workers, so that profiling changes no scheduling.
class StepProfiler {
 public:
  /// Starts the clock.
  StepProfiler(const Schedule& schedule, int worker_count);

  /// Returns the array to which `worker` adds the time of each member of `step`.
  double* GetMemberSeconds(int step, int worker) { return records_[step][worker].seconds.data(); }
  void RecordTaskEnd(int step, int worker) { records_[step][worker].end = Clock::now(); }

  /// A step lasts from the end of the previous step to the end of its own last task. The time of a
  /// tile loop is divided among its members in proportion to their compute times.
  void AppendTimes(std::vector<StepTime>& times, const Roofline& roofline) const;

 private:
  using Clock = std::chrono::steady_clock;

  struct Record {
    Clock::time_point end;
    std::vector<double> seconds;  ///< For each member of a tile loop.
  };

  const Schedule& schedule_;
  std::vector<std::vector<Record>> records_;  ///< Indexed by step and worker.
  Clock::time_point start_;
};

}  // namespace catamount::cpu
