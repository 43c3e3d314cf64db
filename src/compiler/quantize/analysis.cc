#include "compiler/quantize/analysis.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "graph/rounding_analysis.h"

namespace catamount::quantize {
namespace {

int64_t GetGroupCount(const Node& layer) {
  const auto* conv = layer.As<op::Conv>();
  return conv == nullptr ? 1 : conv->groups;
}

/// Whether the layer computes one row per sample, as in a squeeze-and-excitation block.
bool HasOneRow(const Node& layer, const Graph& graph) {
  const Dims& dims = layer.types()[0].dims;
  const Dim rows = ComputeProduct(std::span(dims).first(dims.size() - 1));
  return rows == 1 || std::ranges::any_of(graph.inputs(), [&](const Node* input) {
           const Dims& batch = input->types()[0].dims;
           return !batch.empty() && rows == batch[0];
         });
}

LayerPrecision ChoosePrecision(const Node& layer, const Graph& graph,
                               const QuantizationConstraints& constraints) {
  const Value weights = layer.input(1);
  if (!IsConvOrDense(layer) || !Is<op::Constant>(weights) || !Is<op::Constant>(layer.input(2)) ||
      !layer.input(0).dims().back().is_number()) {
    return LayerPrecision::kHalf;
  }
  const int64_t size = ComputeProduct(weights.dims()).number();
  if (size == 0 || (size < constraints.min_single_row_weights && HasOneRow(layer, graph)))
    return LayerPrecision::kFloat32;
  if (GetGroupCount(layer) > 1 && GetChannelCount(weights) < constraints.min_group_channels) {
    return GetChannelCount(weights) == 1 ? LayerPrecision::kFloat32 : LayerPrecision::kHalf;
  }
  return size / weights.dims()[0].number() <= op::kMaxIntegerReductionLength
             ? LayerPrecision::kInt8
             : LayerPrecision::kHalf;
}

}  // namespace

QuantizationAnalysis::QuantizationAnalysis(const Graph& source, LayerPrecision min_precision,
                                           const QuantizationConstraints& target_constraints)
    : graph(source), constraints(target_constraints) {
  std::map<Value, size_t> indices;
  for (const Node& node : graph.nodes()) {
    if (!IsConvOrDense(node) && node.As<op::Attention>() == nullptr) continue;
    Layer& layer = layers.emplace_back(Layer{&node});
    if (IsExactLayer(node)) continue;
    layer.precision = min_precision == LayerPrecision::kInt8
                          ? ChoosePrecision(node, graph, constraints)
                          : min_precision;
    if (layer.precision != LayerPrecision::kInt8) continue;

    int64_t offset = 0;
    for (const Value value : GetQuantizationPoints(node.input(0))) {
      const auto [entry, is_new] = indices.try_emplace(value, points.size());
      if (is_new) points.push_back({value});
      points[entry->second].consumers.push_back({layers.size() - 1, offset});
      offset += GetChannelCount(value);
    }
  }
}

bool HasIntegerLayers(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return GetLayerPrecision(node) == LayerPrecision::kInt8;
  });
}

bool PreservesChannels(const Node& node) {
  const auto has_channels = [](Value value) {
    return value.rank() > 0 && value.dims().back().is_number() && GetChannelCount(value) > 0;
  };
  if (node.types().size() != 1 || !has_channels(node.result()) ||
      !std::ranges::all_of(node.inputs(), has_channels)) {
    return false;
  }
  const int last = node.result().rank() - 1;
  if (const auto* pool = node.As<op::Pool>()) return pool->kind == op::Pool::Kind::kMax;
  if (const auto* concat = node.As<op::Concat>()) return concat->axis == last;
  if (const auto* slice = node.As<op::Slice>()) return slice->axis != last;
  if (const auto* transpose = node.As<op::Transpose>()) return transpose->order[last] == last;
  return node.As<op::Reshape>() != nullptr &&
         GetChannelCount(node.result()) == GetChannelCount(node.input(0));
}

std::vector<Value> GetQuantizationPoints(Value value) {
  if (!PreservesChannels(value.node())) return {value};
  std::vector<Value> points;
  for (const Value part : value.node().inputs()) {
    std::ranges::copy(GetQuantizationPoints(part), std::back_inserter(points));
  }
  return points;
}

Filters::Filters(const Node& layer)
    : weights(LoadConstant(layer.input(1))),
      outputs(weights.shape().front()),
      group_channels(weights.shape().back()),
      taps(weights.size() / outputs / group_channels),
      groups(GetGroupCount(layer)) {}

}  // namespace catamount::quantize
