// Binds op::Custom nodes to the user's operator implementations.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "catamount/operator.h"
#include "graph/graph.h"

namespace catamount {

/// Returns the implementation for `type`, or null. Throws InputError if its `run` is empty.
const Operator* FindOperator(const Operators& operators, std::string_view type, bool is_onnx);

/// Converts `layer` to an operator that has no result types or implementation yet.
op::Custom ToCustomOp(const CustomLayer& layer);

/// Makes `custom`, the operator of the layer `name`, call `implementation`.
void AttachImplementation(op::Custom& custom, const std::string& name,
                          const Operator& implementation);

/// Returns the sorted, unique type names of the op::Custom nodes in `graph` and its subgraphs.
std::vector<std::string> GetCustomOpTypes(const Graph& graph);

/// Returns a copy of `graph` whose op::Custom nodes call `operators`. Throws a ModelError that
/// lists all missing operators.
Graph BindCustomOperators(const Graph& graph, const Operators& operators);

}  // namespace catamount
