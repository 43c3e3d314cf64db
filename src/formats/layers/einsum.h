// Einsum, lowered to transposes, reductions and matmuls.
#pragma once

#include <string>
#include <vector>

#include "graph/builder.h"

namespace catamount::layers {

/// NumPy's einsum.
Value Einsum(Builder& b, std::string equation, const std::vector<Value>& inputs);

}  // namespace catamount::layers
