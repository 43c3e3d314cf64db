#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "catamount/model.h"

namespace catamount {

/// A graph input, layer or output. For inputs and outputs, `layer.kind` is "input" or "output".
struct DiagramNode {
  LayerInfo layer;
  std::string device;      ///< The back end that runs it; empty for inputs and outputs.
  std::vector<int> reads;  ///< The indices of the nodes that produce its operands.
  int64_t weight_bytes = 0;
  int64_t output_bytes = 0;  ///< A data-dependent size counts as 0.
  /// The size of all tensors that are live while it runs. Fusion reduces the actual requirement.
  int64_t live_bytes = 0;
};

struct Diagram {
  std::vector<DiagramNode> nodes;  ///< In execution order.
  /// The size of the packed CPU weights, for the input shapes that have been planned.
  int64_t packed_bytes = 0;
};

/// Returns the layer graph and its memory use for the shapes of `inputs`, without running it.
Diagram DiagramOf(const Model& model, const NamedTensors& inputs);

}  // namespace catamount
