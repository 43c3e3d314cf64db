#pragma once

#include "catamount/task.h"
#include "graph/graph.h"

namespace catamount {

/// Infers the task of the simplified `graph` if the user specified none. An output of [batch,
/// classes] can also be an embedding or a regression, so Task::kClassify needs evidence: labels or
/// an activation (`has_class_options`), final probabilities, or a final dense layer with an
/// ImageNet class count.
Task InferTask(const Graph& graph, bool has_class_options);

}  // namespace catamount
