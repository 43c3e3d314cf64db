#pragma once

#include "base/enum.h"
#include "catamount/task.h"
#include "graph/graph.h"

namespace catamount {

constexpr auto GetEnumNames(Task) { return MakeNames("raw", "classify"); }

/// Throws InputError unless the inputs and outputs of `graph` have the shapes that `task` needs.
void CheckTask(const Graph& graph, Task task);

}  // namespace catamount
