#pragma once

#include "graph/graph.h"

namespace catamount {

/// Returns an upper bound, up to a small factor, on the operation count of the reference
/// implementation of `node`. Returns infinity if the count depends on symbols or on the data.
double EstimateReferenceCost(const Node& node);

}  // namespace catamount
