#include "backends/cpu/task_split.h"

#include <numeric>

namespace catamount::cpu {

TaskSplit ChooseTaskSplit(const StepInfo& step, int64_t cores) {
  constexpr double kMinTaskCycles = 3000;  // A smaller task costs more cache traffic than it saves.
  constexpr double kMaxTaskCycles = 5e8;   // A run can be interrupted only between tasks.
  const auto min_tasks = static_cast<int64_t>(std::clamp(step.cycles / kMaxTaskCycles, 1.0, 1e5));
  const int64_t max_tasks = cores == 1 ? 1 : cores * step.tasks_per_core;
  const auto balance = [&](int64_t count) { return count > cores ? count - count % cores : count; };
  const int64_t tasks = balance(
      std::max(std::min(static_cast<int64_t>(step.cycles / kMinTaskCycles), max_tasks), min_tasks));
  const auto count_chunks = [&](int64_t size, int64_t min_size, int64_t preferred_size) {
    return balance(std::min(
        {std::max<int64_t>(size / min_size, 1), tasks, std::max(size / preferred_size, cores)}));
  };

  const int64_t rows = count_chunks(step.rows, step.min_rows, step.preferred_rows);
  const int64_t columns = count_chunks(step.columns, 1, step.preferred_columns);
  if (rows >= std::min(tasks, cores)) return {rows, 1};
  // Keep as many row chunks as divide the core count, and more if there are too few columns.
  const int64_t min_columns = cores / std::gcd(rows, cores);
  if (min_columns < cores && min_columns <= columns) return {cores / min_columns, min_columns};
  return {std::min({step.rows, cores / std::gcd(columns, cores), CeilDiv(tasks, columns)}),
          columns};
}

}  // namespace catamount::cpu
