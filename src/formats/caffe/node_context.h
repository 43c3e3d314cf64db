#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/caffe/weights.h"
#include "formats/node_context.h"

namespace catamount::caffe {

/// The batch size in the prototxt, and the dimension that replaces it in the graph.
struct BatchSize {
  int64_t declared;
  Dim actual;
};

/// The bottoms, parameters and weights of the layer that is being lowered. It needs no
/// AttributeReader: parameters are typed protobuf fields, and the parser reports unknown ones.
class NodeContext : public NodeContextBase {
 public:
  NodeContext(NodeContextBase base, const schema::Layer& spec, Weights& weights,
              std::optional<BatchSize> batch_size)
      : NodeContextBase(std::move(base)),
        spec_(&spec),
        weights_(&weights),
        batch_size_(std::move(batch_size)) {}

  const schema::Layer& spec() const { return *spec_; }
  const std::optional<BatchSize>& batch_size() const { return batch_size_; }

  /// Returns the layer's next weight blob, which must have the shape `dims`.
  Tensor ReadTensor(const Dims& dims);
  Value ReadBlob(Builder& b, const Dims& dims) { return b.Constant(ReadTensor(dims)); }
  /// Throws ModelError if the weights file has more blobs for this layer than were read.
  void CheckAllBlobsRead() const;

 private:
  const schema::Layer* spec_;
  Weights* weights_;
  std::optional<BatchSize> batch_size_;
  std::vector<Tensor> blobs_;
  size_t read_count_ = 0;
};

using Tops = std::vector<Value>;

/// The lowering of one layer type, and the number of bottoms that it accepts.
struct LayerLowering {
  static constexpr size_t kUnlimited = 1 << 20;

  std::string_view type;
  Tops (*lower)(NodeContext&, Builder&);
  size_t min_bottom_count = 1;
  size_t max_bottom_count = min_bottom_count;
};

/// Returns null if `type` is not supported.
const LayerLowering* FindLowering(std::string_view type);

// Each file in ops/ has a table of its layer types.
std::span<const LayerLowering> GetDetectionLowerings();
std::span<const LayerLowering> GetElementwiseLowerings();
std::span<const LayerLowering> GetIndexingLowerings();
std::span<const LayerLowering> GetLayoutLowerings();
std::span<const LayerLowering> GetLinearLowerings();
std::span<const LayerLowering> GetNormalizationLowerings();
std::span<const LayerLowering> GetPoolingLowerings();
std::span<const LayerLowering> GetRecurrentLowerings();

}  // namespace catamount::caffe
