#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/caffe/blobs.h"
#include "formats/caffe/prototxt.h"

namespace catamount::caffe {

/// Looks up each layer's blobs. If no .caffemodel is specified, the search for one is deferred
/// until a layer needs weights.
class Weights {
 public:
  /// `layers` are all layers of the prototxt, and must outlive this object.
  Weights(std::filesystem::path prototxt, const std::optional<std::filesystem::path>& caffemodel,
          std::span<const Layer> layers);

  /// If `layer` has no blobs, or there is no .caffemodel, throws if `is_required`, and otherwise
  /// returns an empty list.
  std::vector<Tensor> GetBlobs(const schema::Layer& layer, bool is_required);

  /// The name of the file that the weights come from.
  std::string file_name() const { return caffemodel_.value_or(prototxt_).filename().string(); }

 private:
  void Load(const std::filesystem::path& caffemodel);
  /// Returns the trained blob that some layer shares under the parameter name `name`.
  std::optional<Tensor> FindSharedBlob(const std::string& name) const;

  std::filesystem::path prototxt_;
  std::span<const Layer> layers_;
  std::optional<std::filesystem::path> caffemodel_;
  TrainedLayers trained_;
};

/// Returns the prototxt in the directory of `caffemodel`.
std::filesystem::path FindPrototxt(const std::filesystem::path& caffemodel);

}  // namespace catamount::caffe
