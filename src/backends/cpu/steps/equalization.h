// Channel equalization, which keeps a scaled int16 GEMM accurate if input channels differ in
// magnitude.
//
// An LHS row has one scale, so its absolute rounding error is the same in every channel. That is as
// accurate as floating point, for any input, only if the weights of all channels have a similar
// magnitude. Equalization multiplies each LHS channel by the magnitude of its weights, and divides
// the weights by it.
#pragma once

#include "backends/cpu/planner.h"
#include "backends/cpu/steps/packed_rhs.h"

namespace catamount::cpu {

/// Returns whether the `depth` rows of `rhs` differ enough in magnitude to need equalization. If
/// so, `factors` has the LHS factor for each row and `inverses` the RHS factor; both are 0 for a
/// row of zeros. Both arrays are always overwritten. `scratch` has `columns` floats. One stride of
/// `rhs` must be 1.
bool ComputeEqualization(RhsMatrix rhs, int64_t depth, int64_t columns, float* factors,
                         float* inverses, float* scratch);

/// Whether equalization makes the region's Conv or Dense accurate in int16. It does not if many
/// outputs ignore a channel that others read, since that channel may have any magnitude, or if the
/// bias of a layer that reads an image cancels a large offset in its input.
bool IsAccurateInInt16(const FusionRegion& region, int64_t groups, Planner& planner);

}  // namespace catamount::cpu
