#pragma once

#include "backends/cpu/step.h"
#include "catamount/profile.h"

namespace catamount::cpu {

/// The roofline model: a lower bound on the time of each step of a schedule on this machine.
class Roofline {
 public:
  /// Measures the clock rate and the memory bandwidth, which reads the weights several times.
  Roofline(const Schedule& schedule, int core_count);

  /// Returns the profile entry of `step`, with all but the measured time.
  StepTime Describe(const StepInfo& step) const;

 private:
  double CountBytes(const Access& access) const;

  const Schedule& schedule_;
  // Both are divided by the core count.
  double seconds_per_cycle_;
  double seconds_per_weight_byte_;
};

}  // namespace catamount::cpu
