// Cost heuristics for moving transposes.
#pragma once

#include "graph/graph.h"

namespace catamount {

/// Whether `value` is a Transpose that moves data: it reorders axes whose length is not 1.
bool IsCostlyTranspose(Value value);

/// Whether a transpose by `order` that produced `value` would cancel if it were sunk a few nodes.
bool WouldCancelDownstream(const Axes& order, Value value);

}  // namespace catamount
