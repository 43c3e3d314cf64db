// Space-to-depth: a stride-2 convolution equals a stride-1 convolution with half the taps per axis,
// on an input whose 2x2 pixel blocks are moved into the channels. Winograd then applies, which is
// faster for large kernels.
#pragma once

#include <optional>

#include "backends/cpu/steps/conv.h"

namespace catamount::cpu {

/// Returns the shape of the stride-1 convolution, if the rewrite applies to `shape`.
std::optional<ConvShape> GetSpaceToDepthShape(const ConvShape& shape);

/// Emits the steps that rearrange the layer's input, and returns the result.
Matrix EmitSpaceToDepth(const FusionRegion& region, Planner& planner);

/// Returns the weights of the stride-1 convolution, whose shape is `rewritten`.
Tensor MakeSpaceToDepthWeights(const FusionRegion& region, const ConvShape& rewritten);

}  // namespace catamount::cpu
