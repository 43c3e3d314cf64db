// Targets for data files: weights, arrays, images, labels and data sets.
#include <fmt/format.h>

#include <algorithm>

#include "catamount/error.h"
#include "cli/npy.h"
#include "formats/mxnet/params.h"
#include "formats/tensorflow/bundle.h"
#include "formats/tensorflow/table.h"
#include "image/class_names.h"
#include "image/dataset.h"
#include "image/labels.h"
#include "image/prepare.h"
#include "mutate.h"
#include "target.h"

namespace catamount::fuzz {
namespace {

void ConsumeParams(const Parts& parts) {
  for (const auto& [name, array] : mxnet::ReadParams(WriteScratch("m.params", parts[0])).arrays) {
    ReadEachByte(array.ConvertedTo(DType::kFloat64).bytes());
  }
}

/// Appends `block` with a valid checksum, and returns its block handle.
std::string AppendBlock(const std::string& block, std::string& file) {
  std::string handle;
  AppendVarint(file.size(), handle);
  AppendVarint(block.size(), handle);
  file += block + '\0' + ToBytes(tensorflow::ComputeMaskedCrc(block + '\0'));
  return handle;
}

/// The parts are a whole index file, or else its one data block; the index block, which is
/// generated if it is empty; and the only shard.
void ConsumeBundle(const Parts& parts) {
  const std::string magic = ToBytes(uint64_t{0xdb4775248b80fb57});
  std::string file;
  const std::string handle = AppendBlock(parts[0], file);
  const std::string index_block =
      std::string{0, 0, static_cast<char>(handle.size())} + handle + ToBytes(0);
  std::string footer =
      std::string(2, 0) + AppendBlock(parts[1].empty() ? index_block : parts[1], file);
  footer.resize(40);
  file = parts[0].ends_with(magic) ? parts[0] : file + footer + magic;
  WriteScratch("variables.data-00000-of-00001", parts[2]);
  tensorflow::Bundle bundle(WriteScratch("variables.index", file).replace_extension());
  for (const auto& [key, entry] : tensorflow::ReadTable(file)) {
    if (!key.empty()) ReadEachByte(bundle.Load(key).ConvertedTo(DType::kFloat64).bytes());
  }
}

void ConsumeNpy(const Parts& parts) {
  const std::vector<char> exact(parts[0].begin(), parts[0].end());  // No spare capacity, for ASan.
  const Tensor array = cli::ReadNpy(std::as_bytes(std::span(exact)));
  const std::string written = cli::WriteNpy(array);
  const Tensor again = cli::ReadNpy(std::as_bytes(std::span(written)));
  Require(again.shape() == array.shape() && std::ranges::equal(again.bytes(), array.bytes()),
          "an array is read as it was written");
}

/// Preprocesses an image with a Pillow crop and an OpenCV stretch, which decode different regions.
void ConsumeImage(const Parts& parts) {
  constexpr int64_t kMaxPixels = 1 << 16;
  const ImageInput input = {.shape = {1, 3, 5, 4}};
  const std::vector<char> exact(parts[0].begin(), parts[0].end());
  const std::span<const std::byte> file = std::as_bytes(std::span(exact));
  for (const char* preset : {"torchvision", "caffe"}) {
    const Preprocessing config = Preprocessing::FromOptions({{"preset", preset}});
    const Tensor tensor = PrepareImage(file, config, input, kMaxPixels).tensor;
    Require(tensor.shape() == input.shape, "a preprocessed image has the input's shape");
    ReadEachByte(tensor.bytes());
  }
  // Without instrumentation, this keeps valid files of each format and size in the corpus.
  ReportOutcome(fmt::format("{} {}", parts[0].substr(0, 2), file.size() / 64));
}

constexpr int64_t kClassCount = 10;

void UseDataSet(const std::filesystem::path& path, std::span<const std::string> labels) {
  const int64_t count = labels.empty() ? kClassCount : std::ssize(labels);
  const ImageFiles files = ListImages(path);
  files.VisitRange(0, files.size(), [](std::span<const ImageSource> images) {
    for (const ImageSource& image : images) {
      if (const auto* bytes = std::get_if<std::span<const std::byte>>(&image)) ReadEachByte(*bytes);
    }
  });
  const LabelledImages images = ListLabelledImages(path, labels, count);
  Require(std::ssize(images.classes) == images.files.size(), "each image has a class");
  for (const int64_t index : images.classes) {
    Require(index >= 0 && index < count, "an image's class is one of the model's");
  }
}

void ConsumeRecordIo(const Parts& parts) { UseDataSet(WriteScratch("data.rec", parts[0]), {}); }

/// The parts are a file of labels, and a list of images.
void ConsumeLists(const Parts& parts) {
  static const std::array kImageFiles = {WriteScratch("a.jpg", ""),
                                         WriteScratch("b c/d, e.PNG", "")};
  const std::vector<char> exact(parts[0].begin(), parts[0].end());
  const std::vector<std::string> labels =
      exact.empty() ? std::vector<std::string>() : ParseLabels({exact.data(), exact.size()});
  UseDataSet(WriteScratch("val_map.txt", parts[1]), labels);
}

}  // namespace

std::vector<Target> GetDataTargets() {
  using enum PartFormat;
  return {
      {"params", {kBytes}, ConsumeParams},     {"bundle", {kBytes, kBytes, kBytes}, ConsumeBundle},
      {"npy", {kBytes}, ConsumeNpy},           {"image", {kBytes}, ConsumeImage},
      {"recordio", {kBytes}, ConsumeRecordIo}, {"lists", {kBytes, kBytes}, ConsumeLists}};
}

}  // namespace catamount::fuzz
