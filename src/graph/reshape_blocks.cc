#include "graph/reshape_blocks.h"

#include <algorithm>
#include <numeric>

namespace catamount {

Axes GetNonUnitAxes(const Dims& dims) {
  Axes axes;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

std::vector<ReshapeBlock> FindReshapeBlocks(const Dims& from, const Dims& to) {
  const Axes sources = GetNonUnitAxes(from);
  const Axes targets = GetNonUnitAxes(to);
  std::vector<ReshapeBlock> blocks;
  auto source = sources.begin();
  auto target = targets.begin();
  for (auto i = source; sources.end() - i > 1; ++i) {
    const Dim outer = ComputeProduct(std::span(from).first(*i + 1));
    for (auto j = target; targets.end() - j > 1; ++j) {
      if (outer != ComputeProduct(std::span(to).first(*j + 1))) continue;
      blocks.push_back({{source, i + 1}, {target, j + 1}});
      source = i + 1;
      target = j + 1;
      break;
    }
  }
  blocks.push_back({{source, sources.end()}, {target, targets.end()}});
  return blocks;
}

Axes MakePartialPermutation(const Axes& axes, int rank) {
  Axes positions = axes;
  std::ranges::sort(positions);
  Axes order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (size_t i = 0; i < axes.size(); ++i) order[positions[i]] = axes[i];
  return order;
}

}  // namespace catamount
