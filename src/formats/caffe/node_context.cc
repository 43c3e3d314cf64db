#include "formats/caffe/node_context.h"

#include <algorithm>

#include "base/check.h"

namespace catamount::caffe {
namespace {

/// Legacy files pad every blob's shape to rank 4.
Shape StripLeadingOnes(const Shape& shape) {
  return {std::ranges::find_if(shape, [](int64_t length) { return length != 1; }), shape.end()};
}

}  // namespace

Tensor NodeContext::ReadTensor(const Dims& dims) {
  if (read_count_ == 0) blobs_ = weights_->GetBlobs(*spec_, /*is_required=*/true);
  const Shape shape = ToShape(dims);
  Check(read_count_ < blobs_.size(), "blob {} of shape {} is missing: {} has only {} for the layer",
        read_count_ + 1, ToString(shape), weights_->file_name(), blobs_.size());
  const Tensor& blob = blobs_[read_count_++];
  Check(StripLeadingOnes(blob.shape()) == StripLeadingOnes(shape),
        "blob {} must be {}, but in {} it is {}", read_count_, ToString(shape),
        weights_->file_name(), ToString(blob.shape()));
  return blob.Reshaped(shape);
}

void NodeContext::CheckAllBlobsRead() const {
  Check(read_count_ == blobs_.size(), "{} has {} blobs for the layer, but {} are expected",
        weights_->file_name(), blobs_.size(), read_count_);
}

const LayerLowering* FindLowering(std::string_view type) {
  for (const auto get_table :
       {GetLinearLowerings, GetElementwiseLowerings, GetNormalizationLowerings, GetPoolingLowerings,
        GetLayoutLowerings, GetIndexingLowerings, GetRecurrentLowerings, GetDetectionLowerings}) {
    const std::span<const LayerLowering> table = get_table();
    const auto found = std::ranges::find(table, type, &LayerLowering::type);
    if (found != table.end()) return &*found;
  }
  return nullptr;
}

}  // namespace catamount::caffe
