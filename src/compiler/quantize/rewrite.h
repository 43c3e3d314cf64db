// Applying the quantizer's choices to a graph.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "compiler/quantize/analysis.h"
#include "compiler/quantize/params.h"

namespace catamount::quantize {

/// A precision for each layer of a QuantizationAnalysis.
using Precisions = std::vector<LayerPrecision>;

/// The parameters and operands with which the layers run in int8.
struct Int8Config {
  /// Returns the parameters of a point, or of a tensor that only moves the channels of points.
  QuantizationParams GetParams(Value value) const;

  std::map<Value, QuantizationParams> point_params;           ///< For each quantization point.
  std::map<const Node*, std::vector<op::Constant>> operands;  ///< From QuantizeWeights.
};

/// Returns a copy of the analyzed graph with its layers at `precisions`. If `taps`, which are
/// values of the original graph, is not empty, they replace the outputs.
Graph RewriteGraph(const QuantizationAnalysis& analysis, const Precisions& precisions,
                   const Int8Config& int8, std::span<const Value> taps = {});

}  // namespace catamount::quantize
