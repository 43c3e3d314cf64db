#include "formats/caffe/data_layers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <system_error>

#include "base/check.h"
#include "formats/caffe/blobs.h"

namespace catamount::caffe {
namespace {

bool IsFile(const std::filesystem::path& path) {
  std::error_code error;
  return is_regular_file(path, error);
}

/// Caffe resolves `mean_file` against the working directory at training time, which is unknown.
std::filesystem::path FindMeanFile(const std::filesystem::path& mean_file,
                                   const std::filesystem::path& prototxt) {
  const std::filesystem::path directory = prototxt.parent_path();
  for (const auto& candidate :
       {directory / mean_file, mean_file, directory / mean_file.filename()}) {
    if (IsFile(candidate)) return candidate;
  }
  return mean_file;
}

/// Returns the element for top `index` of a list that has one element per top, or one for all.
template <class List>
decltype(auto) GetElementForTop(const List& list, int index) {
  Check(list.size() == 1 || index < list.size(), "no shape is given for top {}", index + 1);
  return list[list.size() == 1 ? 0 : index];
}

Shape ReadShape(const schema::BlobShape& shape) { return {shape.dim().begin(), shape.dim().end()}; }

}  // namespace

bool IsDataLayer(const schema::Layer& layer) {
  return layer.bottom().empty() &&
         (layer.type() == "Input" || layer.type() == "Python" || layer.type().ends_with("Data"));
}

Shape GetDummyShape(const schema::DummyData& param, int index) {
  if (!param.shape().empty()) return ReadShape(GetElementForTop(param.shape(), index));
  return {GetElementForTop(param.num(), index), GetElementForTop(param.channels(), index),
          GetElementForTop(param.height(), index), GetElementForTop(param.width(), index)};
}

DataLayer::DataLayer(const schema::Layer& layer, const std::filesystem::path& prototxt,
                     const std::optional<std::filesystem::path>& mean_path)
    : layer_(&layer) {
  const schema::Transform& transform = layer.transform_param();
  if (mean_path) {
    mean_path_ = *mean_path;
  } else if (transform.has_mean_file()) {
    mean_path_ = FindMeanFile(transform.mean_file(), prototxt);
  }
}

const schema::Data& DataLayer::data() const {
  if (layer_->type() == "ImageData") return layer_->image_data_param();
  return layer_->type() == "WindowData" ? layer_->window_data_param() : layer_->data_param();
}

bool DataLayer::HasImageSource() const {
  const std::string& type = layer_->type();
  return type == "Data" || type == "ImageData" || type == "WindowData" ||
         (type == "MemoryData" && layer_->has_transform_param());
}

Shape DataLayer::GetStoredShape() const {
  if (IsFile(mean_path_)) return ReadMeanImage(mean_path_).shape();
  const bool is_gray = layer_->transform_param().force_gray() || !data().is_color();
  return {is_gray ? 1 : 3, data().new_height(), data().new_width()};
}

std::optional<Shape> DataLayer::GetShape(int index) const {
  const std::string& type = layer_->type();
  if (type == "DummyData") return GetDummyShape(layer_->dummy_data_param(), index);
  if (type == "Input" && !layer_->input_param().shape().empty()) {
    return ReadShape(GetElementForTop(layer_->input_param().shape(), index));
  }
  if (type == "MemoryData") {
    const schema::MemoryData& param = layer_->memory_data_param();
    if (index > 0) return Shape{param.batch_size()};
    return Shape{param.batch_size(), param.channels(), param.height(), param.width()};
  }
  if (!HasImageSource()) return std::nullopt;
  if (index > 0) return Shape{data().batch_size()};
  Shape shape = GetStoredShape();
  const int64_t crop_size = layer_->transform_param().crop_size();
  if (crop_size > 0) shape[1] = shape[2] = crop_size;
  if (shape[1] == 0 || shape[2] == 0) return std::nullopt;
  shape.insert(shape.begin(), data().batch_size());
  return shape;
}

PreprocessOptions DataLayer::GetPreprocessing(int64_t channels, int64_t height,
                                              int64_t width) const {
  const schema::Transform& transform = layer_->transform_param();
  const int64_t mean_count = transform.mean_value_size();
  const bool is_representable = (channels == 1 || channels == 3) &&
                                (mean_count <= 1 || mean_count == channels) &&
                                std::isnormal(transform.scale()) && transform.scale() > 0;
  if (!HasImageSource() || !is_representable) return {};

  // Caffe multiplies by `scale` after subtracting the mean, so `scale` is the inverse of std.
  PreprocessOptions options = {{"fit", "stretch"},
                               {"interpolation", "opencv-linear"},
                               {"channels", channels == 1 ? "grey" : "bgr"},
                               {"scale", "1"},
                               {"mean", "0"},
                               {"std", fmt::to_string(1.0 / transform.scale())},
                               {"layout", "nchw"}};
  if (mean_count > 0) options["mean"] = fmt::to_string(fmt::join(transform.mean_value(), ","));
  if (!mean_path_.empty()) options["mean"] = mean_path_.string();
  const Shape stored_shape = GetStoredShape();
  const int64_t shorter_side = std::min(stored_shape[1], stored_shape[2]);
  if (transform.crop_size() > 0 && shorter_side > std::min(height, width)) {
    options["resize"] = std::to_string(shorter_side);
  }
  return options;
}

}  // namespace catamount::caffe
