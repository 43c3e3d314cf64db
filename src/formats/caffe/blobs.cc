#include "formats/caffe/blobs.h"

#include <limits>
#include <span>

#include "base/check.h"
#include "base/file.h"
#include "base/shape.h"
#include "caffe/caffemodel.pb.h"

namespace catamount::caffe {
namespace {

bool ParseMessage(const MappedFile& file, google::protobuf::Message& message) {
  const std::string_view bytes = file.text();
  return !bytes.empty() && bytes.size() <= std::numeric_limits<int>::max() &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

/// Moves the blobs out of `layer` one by one, so that at most one exists twice in memory.
template <class StoredLayer>
void MoveBlobs(StoredLayer& layer, TrainedLayers& layers) {
  if (layer.blobs().empty()) return;
  std::vector<Tensor> blobs;
  for (schema::Blob& blob : *layer.mutable_blobs()) {
    blobs.push_back(
        WithErrorContext(fmt::format("layer '{}'", layer.name()), [&] { return ToTensor(blob); }));
    schema::Blob().Swap(&blob);
  }
  layers[layer.name()] = std::move(blobs);
}

}  // namespace

Tensor ToTensor(const schema::Blob& blob) {
  const bool has_legacy_shape =
      blob.has_num() || blob.has_channels() || blob.has_height() || blob.has_width();
  const Shape shape = has_legacy_shape
                          ? Shape{blob.num(), blob.channels(), blob.height(), blob.width()}
                          : Shape(blob.shape().dim().begin(), blob.shape().dim().end());
  const auto copy = [&]<class T>(const google::protobuf::RepeatedField<T>& values) {
    Check(values.size() == CountElements(shape), "a blob of shape {} has {} values",
          ToString(shape), values.size());
    const std::span<const T> elements(values.data(), values.size());
    return Tensor::Copy(DTypeOf<T>(), shape, std::as_bytes(elements)).ConvertedTo(DType::kFloat32);
  };
  return blob.double_data().empty() ? copy(blob.data()) : copy(blob.double_data());
}

TrainedLayers ReadCaffemodel(const std::filesystem::path& path) {
  const MappedFile file(path);
  return WithErrorContext(path.string(), [&] {
    Check(!file.text().starts_with("\x89HDF"),
          "weights in HDF5 are not supported; save them from Caffe as a .caffemodel");
    schema::TrainedNet net;
    Check(ParseMessage(file, net) && net.layers_size() + net.v1_layers_size() > 0,
          "the file is not a .caffemodel, or is corrupt or truncated");
    TrainedLayers layers;
    for (auto& layer : *net.mutable_layers()) MoveBlobs(layer, layers);
    for (auto& layer : *net.mutable_v1_layers()) {
      MoveBlobs(layer, layers);
      MoveBlobs(*layer.mutable_v0(), layers);
    }
    return layers;
  });
}

Tensor ReadMeanImage(const std::filesystem::path& path) {
  const MappedFile file(path);
  return WithErrorContext(path.string(), [&] {
    schema::Blob blob;
    Check(
        ParseMessage(file, blob) && blob.data_size() + blob.double_data_size() > 0,
        "the file is not a mean image in Caffe's .binaryproto format, or is corrupt or truncated");
    const Tensor mean = ToTensor(blob);
    Shape shape = mean.shape();
    if (shape.size() == 4 && shape[0] == 1) shape.erase(shape.begin());
    Check(shape.size() == 3, "expected one mean image, but the blob's shape is {}",
          ToString(mean.shape()));
    return mean.Reshaped(shape);
  });
}

}  // namespace catamount::caffe
