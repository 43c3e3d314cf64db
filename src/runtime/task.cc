#include "runtime/task.h"

#include "base/check.h"
#include "runtime/scores.h"

namespace catamount {

std::string_view ToString(Task task) { return GetName(task); }

Task ParseTask(std::string_view name) { return ParseEnum<Task>(name, "task"); }

void CheckTask(const Graph& graph, Task task) {
  Check<InputError>(task != Task::kClassify || GetClassCount(graph).has_value(),
                    "the model is not a classifier, which has one input and one float output of "
                    "[batch, classes]");
}

}  // namespace catamount
