#include "backends/cost_estimator.h"

#include <algorithm>
#include <set>

#include "backends/layers.h"
#include "catamount/error.h"

namespace catamount {
namespace {

double CountStaticElements(std::span<const Dim> dims) {
  return static_cast<double>(ComputeProduct(dims).number());
}

double CountMultiplyAdds(const Node& node) {
  if (GetLayerPrecision(node)) {
    return CountStaticElements(node.result().dims()) *
           CountStaticElements(std::span(node.input(1).dims()).subspan(1));
  }
  if (node.As<op::MatMul>() != nullptr) {
    return CountStaticElements(node.result().dims()) *
           CountStaticElements(std::span(node.input(0).dims()).last(1));
  }
  if (node.As<op::Attention>() != nullptr) {
    const double keys = CountStaticElements(std::span(node.input(1).dims()).last(2).first(1));
    return keys *
           (CountStaticElements(node.input(0).dims()) + CountStaticElements(node.result().dims()));
  }
  return 0;
}

double EstimateCpuSeconds(const Node& node) {
  constexpr double kMultiplyAddsPerSecond = 1e11;
  constexpr double kElementsPerSecond = 1e10;
  double elements = 0;
  for (const TensorType& type : node.types()) elements += CountStaticElements(type.dims);
  return CountMultiplyAdds(node) / kMultiplyAddsPerSecond + elements / kElementsPerSecond;
}

}  // namespace

Bindings GetDefaultBindings(const Graph& graph) {
  constexpr int64_t kDefaultLength = 224;
  Bindings bindings;
  for (const Node* input : graph.inputs()) {
    const Dims& dims = input->types()[0].dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (const auto symbol = dims[axis].symbol()) {
        bindings.try_emplace(*symbol, axis == 0 ? 1 : kDefaultLength);
      }
    }
  }
  return bindings;
}

CostEstimator::CostEstimator(const Graph& graph) {
  try {
    bound_ = graph.Bind(GetDefaultBindings(graph));
  } catch (const ModelError&) {
    return;
  }
  auto bound_node = bound_.nodes().begin();
  for (const Node& node : graph.nodes()) {
    if (GetNodeSymbols(*bound_node).empty()) bound_nodes_[&node] = &*bound_node;
    ++bound_node;
  }
}

double CostEstimator::EstimateSeconds(std::span<const Node* const> layers) const {
  double seconds = 0;
  for (const Node* node : layers) {
    if (bound_nodes_.contains(node)) seconds += EstimateCpuSeconds(*bound_nodes_.at(node));
  }
  return seconds;
}

int64_t CostEstimator::CountBoundaryBytes(std::span<const Node* const> layers) const {
  const std::set<const Node*> inside(layers.begin(), layers.end());
  std::set<Value> crossing;
  for (const Node* node : layers) {
    for (const Value input : node->inputs()) {
      if (!inside.contains(&input.node()) && input.As<op::Constant>() == nullptr) {
        crossing.insert(input);
      }
    }
    const auto is_inside = [&](const Node* user) { return inside.contains(user); };
    if (!std::ranges::all_of(node->users(), is_inside)) crossing.insert(node->result());
  }
  int64_t bytes = 0;
  for (const Value value : crossing) {
    const auto bound_node = bound_nodes_.find(&value.node());
    if (bound_node != bound_nodes_.end())
      bytes += GetByteSize(bound_node->second->result(value.index()));
  }
  return bytes;
}

}  // namespace catamount
