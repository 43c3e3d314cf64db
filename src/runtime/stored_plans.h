// Creating the plans that an artifact stores, and finding the one for a back end.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/backend.h"
#include "runtime/artifact.h"

namespace catamount {

/// Returns the plan with the packing of `backend`, or null. A null `backend` has none.
const StoredPlan* FindPlan(std::span<const StoredPlan> plans, const Backend* backend);

/// Plans `graph` for each of `backends`; those with equal packings share a plan. It plans at
/// GetDefaultBindings, and returns no plans if those do not fit the graph. Weights in `known` are
/// not packed again, but have no other effect on the result.
std::vector<StoredPlan> MakeStoredPlans(const Graph& graph,
                                        std::span<const std::shared_ptr<const Backend>> backends,
                                        std::span<const StoredPlan> known = {});

}  // namespace catamount
