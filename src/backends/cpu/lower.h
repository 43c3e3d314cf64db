// Lowering: from a graph to a schedule of steps.
#pragma once

#include "backends/cpu/planner.h"
#include "backends/fusion.h"
#include "backends/weight_store.h"

namespace catamount::cpu {

/// Whether the CPU back end has a kernel for `node`.
bool CanLower(const Node& node);

/// Returns the regions that Lower emits steps for. `graph` may have symbolic dimensions.
std::vector<FusionRegion> FindFusionRegions(const Graph& graph, const Target& target,
                                            const LoweringOptions& options = {});

Schedule Lower(const Graph& graph, const Target& target, WeightStore& weights,
               const LoweringOptions& options = {});

// One overload for each operator, defined under steps/. It emits the steps that compute `region`,
// whose producer has that operator, and allocates the region's result. Convolutions and dense
// layers share MakeConv instead, and Quantize and Dequantize share EmitConversion.

void Lower(const op::MatMul& matmul, const FusionRegion& region, Planner& planner);
void Lower(const op::Attention& attention, const FusionRegion& region, Planner& planner);
void Lower(const op::Pool& pool, const FusionRegion& region, Planner& planner);
void Lower(const op::Resize& resize, const FusionRegion& region, Planner& planner);
void Lower(const op::Pad& pad, const FusionRegion& region, Planner& planner);
void Lower(const op::Gather& gather, const FusionRegion& region, Planner& planner);
void Lower(const op::Reduce& reduce, const FusionRegion& region, Planner& planner);
void Lower(const op::Softmax& softmax, const FusionRegion& region, Planner& planner);
void Lower(const op::Normalize& normalize, const FusionRegion& region, Planner& planner);
void Lower(const op::Lrn& lrn, const FusionRegion& region, Planner& planner);

/// Emits the steps of a region without a producer.
void LowerElementwise(const FusionRegion& region, Planner& planner);

}  // namespace catamount::cpu
