#pragma once

#include <memory>

#include "backends/cpu/step.h"
#include "backends/plan.h"

namespace catamount::cpu {

/// Returns a plan that runs the steps in order, as one job with a stage for each step.
std::unique_ptr<Plan> MakePlan(Schedule schedule, int core_count);

}  // namespace catamount::cpu
