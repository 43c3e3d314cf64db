// Input shapes and preprocessing, derived from a network's data layers.
#pragma once

#include <filesystem>
#include <optional>

#include "caffe/prototxt.pb.h"
#include "catamount/image.h"
#include "catamount/tensor.h"

namespace catamount::caffe {

/// Whether the tops of `layer` are inputs of the network.
bool IsDataLayer(const schema::Layer& layer);

/// Returns the shape of top `index` of a DummyData layer.
Shape GetDummyShape(const schema::DummyData& param, int index);

class DataLayer {
 public:
  /// `layer` must outlive this object. `mean_path` overrides the layer's own mean_file.
  DataLayer(const schema::Layer& layer, const std::filesystem::path& prototxt,
            const std::optional<std::filesystem::path>& mean_path);

  /// Returns the shape of top `index`, if the files determine it.
  std::optional<Shape> GetShape(int index) const;

  /// Returns the preprocessing that produces the first top, whose shape is given. It is empty if
  /// the layer does not read images.
  PreprocessOptions GetPreprocessing(int64_t channels, int64_t height, int64_t width) const;

 private:
  const schema::Data& data() const;
  bool HasImageSource() const;
  /// Returns [channels, height, width] of the images before cropping. An unknown dimension is 0.
  Shape GetStoredShape() const;

  const schema::Layer* layer_;
  /// The resolved path of the mean image, or the layer's mean_file if no such file exists.
  std::filesystem::path mean_path_;
};

}  // namespace catamount::caffe
