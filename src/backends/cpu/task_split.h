#pragma once

#include "backends/cpu/step.h"

namespace catamount::cpu {

/// The number of chunks that a step's rows and columns are split into. Each rectangle is a task.
struct TaskSplit {
  int64_t rows = 1;
  int64_t columns = 1;
};

/// Prefers to split rows, since a core then mostly reads what it wrote in the previous step.
TaskSplit ChooseTaskSplit(const StepInfo& step, int64_t cores);

}  // namespace catamount::cpu
