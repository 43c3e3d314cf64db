#include "formats/caffe/weights.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "base/check.h"
#include "base/file.h"
#include "base/option_names.h"
#include "formats/sidecar_file.h"

namespace catamount::caffe {
namespace {

using Paths = std::vector<std::filesystem::path>;

/// Returns the files next to `model` that end in `suffix`, or only the one with the same stem.
Paths FindSiblingFiles(const std::filesystem::path& model, std::string_view suffix) {
  Paths files =
      ListSiblingFiles(model, [&](std::string_view name) { return HasSuffix(name, suffix); });
  const auto has_same_stem = [&](const auto& file) { return file.stem() == model.stem(); };
  if (std::ranges::any_of(files, has_same_stem)) std::erase_if(files, std::not_fn(has_same_stem));
  return files;
}

}  // namespace

Weights::Weights(std::filesystem::path prototxt,
                 const std::optional<std::filesystem::path>& caffemodel,
                 std::span<const Layer> layers)
    : prototxt_(std::move(prototxt)), layers_(layers) {
  if (caffemodel) Load(*caffemodel);
}

void Weights::Load(const std::filesystem::path& caffemodel) {
  trained_ = ReadCaffemodel(caffemodel);
  caffemodel_ = caffemodel;
}

std::vector<Tensor> Weights::GetBlobs(const schema::Layer& layer, bool is_required) {
  if (!caffemodel_ && layer.blobs().empty()) {
    const Paths files = FindSiblingFiles(prototxt_, ".caffemodel");
    const SidecarFile description = {"weights", ".caffemodel file",
                                     std::string(kWeightsOption.get())};
    if (is_required || !files.empty()) Load(SelectSidecarFile(files, description));
  }
  if (const auto found = trained_.find(layer.name()); found != trained_.end()) return found->second;

  std::vector<Tensor> blobs;
  std::ranges::transform(layer.blobs(), std::back_inserter(blobs), ToTensor);
  if (!blobs.empty()) return blobs;
  for (const schema::Param& param : layer.param()) {
    const std::optional<Tensor> shared = FindSharedBlob(param.name());
    if (!shared) break;
    blobs.push_back(*shared);
  }
  Check(!is_required || !blobs.empty(), "{} has no weights for the layer", file_name());
  return blobs;
}

std::optional<Tensor> Weights::FindSharedBlob(const std::string& name) const {
  for (const Layer& layer : layers_) {
    const auto found = trained_.find(layer.spec.name());
    if (found == trained_.end() || name.empty()) continue;
    for (int i = 0; i < layer.spec.param_size() && i < std::ssize(found->second); ++i) {
      if (layer.spec.param(i).name() == name) return found->second[i];
    }
  }
  return std::nullopt;
}

std::filesystem::path FindPrototxt(const std::filesystem::path& caffemodel) {
  Paths files = FindSiblingFiles(caffemodel, ".prototxt");
  // Solver configurations have the same extension.
  std::erase_if(files,
                [](const auto& file) { return !HasPrototxtPrefix(MappedFile(file).text()); });
  return SelectSidecarFile(files,
                           {"layers", ".prototxt file",
                            fmt::format("the prototxt as the model, and {}", kWeightsOption)});
}

}  // namespace catamount::caffe
