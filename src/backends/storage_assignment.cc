#include "backends/storage_assignment.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "backends/layers.h"

namespace catamount {

std::map<Value, StorageType> AssignStorageTypes(const Graph& graph, const StoragePolicy& policy) {
  if (!policy) return {};
  const auto is_half = [](const Node* node) {
    return GetLayerPrecision(*node) == LayerPrecision::kHalf;
  };
  // The nodes whose every path to an output passes through a half layer before any other GEMM.
  std::set<const Node*> candidates;
  const auto tolerates_rounding = [&](const Node* user) {
    return is_half(user) || (!GetLayerPrecision(*user) && candidates.contains(user));
  };
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (!IsLayer(node) || node.result().dtype() != DType::kFloat32) continue;
    if (std::ranges::all_of(node.users(), tolerates_rounding)) candidates.insert(&node);
  }

  std::set<Value> eligible;
  std::map<Value, StorageType> assignment;
  const auto is_eligible = [&](Value input) { return eligible.contains(input); };
  for (const Node& node : graph.nodes()) {
    if (!candidates.contains(&node)) continue;
    if (is_half(&node) || std::ranges::any_of(node.inputs(), is_eligible) ||
        std::ranges::all_of(node.users(), is_half)) {
      eligible.insert(node.result());
      const StorageType storage = policy(node.result());
      if (storage != StorageType::kFloat32) assignment[node.result()] = storage;
    }
  }
  return assignment;
}

}  // namespace catamount
