// Lowering of a node whose operator is a custom operator.
#pragma once

#include <optional>
#include <vector>

#include "catamount/operator.h"
#include "formats/constant_folder.h"
#include "formats/symbols.h"

namespace catamount {

struct CustomNode {
  CustomLayer layer;
  std::vector<std::optional<Value>> inputs;  ///< Empty for an omitted input.
  size_t output_count = 1;                   ///< The minimum that the operator must return.
  /// The output types, if the file declares all of them.
  std::optional<std::vector<TensorType>> declared_types;
};

/// Appends an op::Custom to `graph` and returns its results. Their types come from the shape
/// function, else `declared_types`, else probe calls with several sizes of each dynamic dimension.
std::vector<Value> LowerCustom(const CustomNode& node, const Operator& implementation, Graph& graph,
                               ConstantFolder& constant_folder, Symbols& symbols);

}  // namespace catamount
