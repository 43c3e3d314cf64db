// Finds the layers of a float graph that can run in int8, and the tensors to quantize for them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/layers.h"
#include "backends/quantization_support.h"
#include "graph/graph.h"

namespace catamount::quantize {

/// A Conv, a Dense or an Attention.
struct Layer {
  const Node* node = nullptr;
  /// Its fastest precision, which is int8 only if that speeds it up.
  LayerPrecision precision = LayerPrecision::kFloat32;
};

/// A float tensor that is quantized once for all of its int8 consumers.
struct QuantizationPoint {
  struct Consumer {
    size_t layer = 0;    ///< An index into QuantizationAnalysis::layers.
    int64_t offset = 0;  ///< Of the tensor's channels within the layer's input channels.
  };
  Value value;
  std::vector<Consumer> consumers;
};

struct QuantizationAnalysis {
  /// `min_precision` is the lowest that a layer may get. It refers to the nodes of `source`.
  QuantizationAnalysis(const Graph& source, LayerPrecision min_precision,
                       const QuantizationConstraints& target_constraints);

  const Graph& graph;
  QuantizationConstraints constraints;
  std::vector<Layer> layers;
  std::vector<QuantizationPoint> points;
};

/// Returns the length of the last axis.
inline int64_t GetChannelCount(Value value) { return value.dims().back().number(); }

inline bool IsConvOrDense(const Node& node) { return HoldsAny<op::Conv, op::Dense>(node.op()); }
bool HasIntegerLayers(const Graph& graph);

/// Whether `node` only selects or moves elements within their channels, and therefore commutes with
/// quantization.
bool PreservesChannels(const Node& node);

/// Returns the tensors, upstream of all such nodes, whose concatenated channels are those of
/// `value`.
std::vector<Value> GetQuantizationPoints(Value value);

/// The constant weights of a layer, as [outputs, taps, group_channels].
struct Filters {
  explicit Filters(const Node& layer);

  /// Returns the first of the `group_channels` input channels that `output` reads.
  int64_t GetFirstChannel(int64_t output) const {
    return output / (outputs / groups) * group_channels;
  }
  std::span<const float> GetRow(int64_t output) const {
    return weights.values<float>().subspan(output * taps * group_channels, taps * group_channels);
  }

  Tensor weights;
  int64_t outputs;
  int64_t group_channels;
  int64_t taps;
  int64_t groups;
};

}  // namespace catamount::quantize
