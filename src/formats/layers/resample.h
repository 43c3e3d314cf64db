// Resizing along several axes.
#pragma once

#include <vector>

#include "graph/builder.h"

namespace catamount::layers {

/// floor(length * scale), multiplied in float32 as the frameworks do.
Dim ScaleLength(const Dim& length, float scale);

/// Applies the `steps` that are not identities, from the last axis to the first.
Value Resample(Builder& b, Value x, std::vector<op::Resize> steps);

}  // namespace catamount::layers
