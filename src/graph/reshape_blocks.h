// Correspondence between the input and output axes of a reshape.
#pragma once

#include <vector>

#include "graph/type.h"

namespace catamount {

/// Input axes and output axes of a reshape that span the same elements.
struct ReshapeBlock {
  Axes from;
  Axes to;
};

/// Returns the axes whose length is not 1.
Axes GetNonUnitAxes(const Dims& dims);

/// Returns the smallest blocks of a reshape, in order. Axes of length 1 belong to no block.
std::vector<ReshapeBlock> FindReshapeBlocks(const Dims& from, const Dims& to);

/// Returns the permutation that reorders `axes` among their own positions and fixes all others.
Axes MakePartialPermutation(const Axes& axes, int rank);

}  // namespace catamount
