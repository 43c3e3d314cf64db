#include "backends/fusion.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "backends/layers.h"

namespace catamount {
namespace {

/// Groups each producer with the elementwise nodes that follow it.
std::vector<FusionRegion> GroupElementwiseNodes(const Graph& graph, const FusionRules& rules) {
  std::vector<FusionRegion> regions;
  std::unordered_map<const Node*, size_t> region_indices;  // Of the elementwise nodes.

  // In reverse topological order, a node can join the region that contains all of its users.
  const auto find_region = [&](const Node& node) -> std::optional<size_t> {
    if (node.users().empty() || !region_indices.contains(node.users()[0])) return std::nullopt;
    const size_t index = region_indices.at(node.users()[0]);
    const FusionRegion& region = regions[index];
    const bool is_accepted = rules.is_elementwise(node)
                                 ? region.elementwise.size() < rules.max_elementwise_count
                                 : rules.accepts_epilogue(node) && region.producer == nullptr;
    const auto is_member = [&](const Node* user) {
      return std::ranges::count(region.elementwise, user) > 0;
    };
    const bool can_join = is_accepted && node.result().dims() == region.result().dims() &&
                          std::ranges::all_of(node.users(), is_member);
    return can_join ? std::optional(index) : std::nullopt;
  };
  for (const Node& node : graph.nodes() | std::views::reverse) {
    const size_t index = find_region(node).value_or(regions.size());
    if (index == regions.size()) regions.emplace_back();
    FusionRegion& region = regions[index];
    if (rules.is_elementwise(node)) {
      region.elementwise.insert(region.elementwise.begin(), &node);
      region_indices[&node] = index;
    } else {
      region.producer = &node;
    }
  }
  std::ranges::reverse(regions);
  return regions;
}

const Node* FindOnlyUser(Value value) {
  return value.has_one_use() ? value.node().users()[0] : nullptr;
}

/// Fills the roles that follow the producer, taking the nodes out of `region.elementwise`.
void AssignEpilogueRoles(FusionRegion& region, const FusionRules& rules) {
  const auto accepts = [&](FusionRole role, const Node* node) {
    return node != nullptr && rules.accepts_role(role, *node, region);
  };
  const auto find_next_node = [&] {
    const bool has_next = region.producer != nullptr && !region.elementwise.empty();
    return has_next ? FindOnlyUser(region.GetActivatedResult()) : nullptr;
  };
  if (const Node* add = find_next_node();
      accepts(FusionRole::kResidualAdd, add) && Is(add->result(), op::Binary::Kind::kAdd)) {
    const Value residual = add->input(add->input(0) == region.producer->result() ? 1 : 0);
    if (residual.type() == region.producer->result().type() &&
        std::ranges::count(region.elementwise, &residual.node()) == 0) {
      std::erase(region.elementwise, region.residual_add = add);
      region.residual = residual;
      if (Is<op::Dequantize>(residual) &&
          accepts(FusionRole::kResidualDequantize, &residual.node())) {
        region.residual_dequantize = &residual.node();
      }
    }
  }
  if (const Node* next = find_next_node(); accepts(FusionRole::kActivation, next)) {
    std::erase(region.elementwise, region.activation = next);
  }
  const Node* user = IsLayer(region.first()) ? FindOnlyUser(region.result()) : nullptr;
  if (accepts(FusionRole::kQuantize, user) && Is<op::Quantize>(user->result())) {
    region.quantize = user;
  }
}

/// Moves the elementwise region that computes the producer's input from `earlier` into `region`.
void AssignPrologue(FusionRegion& region, std::vector<FusionRegion>& earlier,
                    const FusionRules& rules) {
  if (region.producer == nullptr || !rules.accepts_epilogue(*region.producer)) return;
  const Value input = region.producer->input(0);
  if (!input.has_one_use() || !rules.accepts_role(FusionRole::kPrologue, input.node(), region)) {
    return;
  }
  const auto source = std::ranges::find(earlier, input, &FusionRegion::result);
  if (source == earlier.end() || source->producer != nullptr || source->quantize != nullptr) return;
  region.prologue = std::move(source->elementwise);
  earlier.erase(source);
}

}  // namespace

std::vector<const Node*> FusionRegion::GetNodes() const {
  std::vector<const Node*> nodes = prologue;
  nodes.insert(nodes.end(), {producer, residual_dequantize, residual_add, activation});
  nodes.insert(nodes.end(), elementwise.begin(), elementwise.end());
  nodes.push_back(quantize);
  std::erase(nodes, nullptr);
  return nodes;
}

Value FusionRegion::GetActivatedResult() const {
  if (activation != nullptr) return activation->result();
  return (residual_add != nullptr ? residual_add : producer)->result();
}

std::vector<FusionRegion> FindFusionRegions(const Graph& graph, const FusionRules& rules) {
  std::vector<FusionRegion> groups = GroupElementwiseNodes(graph, rules);
  if (rules.accepts_role == nullptr) return groups;

  std::vector<FusionRegion> regions;
  std::unordered_set<const Node*> fused_quantizes;
  // A Dequantize is deferred to its first unfused use, and dropped if it has none.
  std::unordered_set<const Node*> deferred;
  for (FusionRegion& region : groups) {
    if (fused_quantizes.contains(region.producer)) continue;
    AssignEpilogueRoles(region, rules);
    AssignPrologue(region, regions, rules);
    if (region.quantize != nullptr) fused_quantizes.insert(region.quantize);
    for (const Node* node : region.GetNodes()) {
      if (node == region.residual_add && region.residual_dequantize != nullptr) continue;
      for (const Value input : node->inputs()) {
        if (deferred.erase(&input.node()) > 0) regions.push_back({&input.node()});
      }
    }
    if (region.GetNodes().size() == 1 && Is<op::Dequantize>(region.result())) {
      deferred.insert(&region.first());
    } else {
      regions.push_back(std::move(region));
    }
  }
  return regions;
}

std::string ToString(const FusionRegion& region) {
  std::vector<std::string> parts;
  for (const Node* node : region.GetNodes()) {
    std::string part(GetLayerKind(*node));
    if (node == &region.first()) part += fmt::format(" '{}'", node->name());
    if (std::ranges::count(region.prologue, node) > 0) part = fmt::format("prologue({})", part);
    if (node == region.activation) part = fmt::format("activation({})", part);
    if (node == region.residual_add) {
      part = region.residual_dequantize != nullptr ? "residual(dequantize)" : "residual";
    }
    if (node != region.residual_dequantize) parts.push_back(part);
  }
  return fmt::format("{}", fmt::join(parts, " + "));
}

}  // namespace catamount
