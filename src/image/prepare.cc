#include "image/prepare.h"

#include <cmath>
#include <functional>
#include <string>

#include "base/file.h"
#include "base/limits.h"
#include "base/option_names.h"
#include "image/framing.h"
#include "image/input_writer.h"
#include "image/resize.h"

namespace catamount {
namespace {

// The preprocessing values that depend on the model's input.
struct Geometry {
  ImageLayout layout;
  InputSides sides;
  std::optional<int64_t> resize;
  int64_t max_pixels = kMaxImagePixels;  // Of the image.
};

std::string FormatShape(const ImageInput& input) {
  std::vector<std::string> lengths;
  lengths.reserve(input.shape.size());
  for (const int64_t length : input.shape) {
    lengths.push_back(length == ImageInput::kDynamic ? "?" : std::to_string(length));
  }
  return fmt::format("[{}]", fmt::join(lengths, ", "));
}

// Axis indices in a shape of rank 3 or 4.
struct Axes {
  Axes(ImageLayout layout, size_t rank)
      : channel(rank - (layout == ImageLayout::kNchw ? 3 : 1)),
        height(rank - (layout == ImageLayout::kNchw ? 2 : 3)),
        width(height + 1) {}

  size_t channel;
  size_t height;
  size_t width;
};

int64_t GetChannelCount(const ImageInput& input, ImageLayout layout) {
  return input.shape[Axes(layout, input.shape.size()).channel];
}

ImageLayout InferLayout(const ImageInput& input) {
  const auto is_possible = [&](ImageLayout layout) {
    return GetChannelCount(input, layout) == 1 || GetChannelCount(input, layout) == 3;
  };
  const bool first = is_possible(ImageLayout::kNchw);
  Check<InputError>(first != is_possible(ImageLayout::kNhwc),
                    "cannot tell which axis of the input {} holds an image's 1 or 3 channels; "
                    "set layout to nchw or nhwc",
                    FormatShape(input));
  return first ? ImageLayout::kNchw : ImageLayout::kNhwc;
}

void CheckType(const Preprocessing& config, DType dtype) {
  if (dtype == DType::kFloat32) return;
  Check<InputError>(dtype == DType::kUint8, "images need a float32 or uint8 input, not {}",
                    ToString(dtype));
  Check<InputError>(
      config.scale.numerator == config.scale.denominator.value_or(1) && config.mean_file.empty() &&
          std::ranges::all_of(config.mean, [](double v) { return v == 0; }) &&
          std::ranges::all_of(config.std, [](double v) { return v == 1; }),
      "a uint8 input takes the pixel values 0-255 unchanged; use the preset raw, or set "
      "scale to 1, mean to 0 and std to 1");
}

void CheckChannels(const Preprocessing& config, const ImageInput& input, ImageLayout layout) {
  const int64_t channels = GetChannelCount(input, layout);
  if (channels == config.channel_count() || channels == ImageInput::kDynamic) return;
  const char* remedy = "images have 1 or 3";
  if (channels == 1) remedy = "set channels to grey";
  if (channels == 3) remedy = "set channels to rgb or bgr";
  Fail<InputError>("the input {} has {} channel{} as {}, but {} has {}; {}", FormatShape(input),
                   channels, channels == 1 ? "" : "s", GetName(layout), GetName(config.channels),
                   config.channel_count(), remedy);
}

std::optional<int64_t> GetSideLength(const ImageInput& input, size_t axis) {
  const int64_t side = input.shape[axis];
  if (side == ImageInput::kDynamic) return std::nullopt;
  Check<InputError>(side >= 1 && side <= kMaxImageSide,
                    "images have sides from 1 to {}, and the input is {}", kMaxImageSide,
                    FormatShape(input));
  return side;
}

std::optional<int64_t> ResolveResizeLength(const Preprocessing& config, const InputSides& sides) {
  if (!config.resize) return std::nullopt;
  const auto [numerator, denominator] = *config.resize;
  if (!sides.width || !sides.height) {
    if (denominator) return std::nullopt;  // A crop margin, but there is no crop.
    Check<InputError>(!sides.width && !sides.height,
                      "the input's one fixed side decides the image's size; set resize to none");
    return static_cast<int64_t>(numerator);
  }
  Check<InputError>(config.fit != Fit::kLetterbox,
                    "a letterbox fits the image to the input's size; set resize to none");
  const auto shorter = static_cast<double>(std::min(*sides.width, *sides.height));
  const double length = denominator ? std::floor(shorter * numerator / *denominator) : numerator;
  Check<InputError>(length >= shorter && length <= kMaxImageSide,
                    "resize is {}; expected a length from {}, the input's shorter side, to {}",
                    length, shorter, kMaxImageSide);
  return static_cast<int64_t>(length);
}

void CheckResizeBox(const Preprocessing& config, const InputSides& sides) {
  if (!config.resize_box) return;
  const auto [width, height] = *config.resize_box;
  Check<InputError>(sides.width && sides.height && config.fit != Fit::kLetterbox,
                    "resize is {}x{}, which needs an input of a fixed size and no letterbox",
                    height, width);
  Check<InputError>(width >= sides.width && height >= sides.height,
                    "resize is {}x{}, which does not cover the input's {}x{}", height, width,
                    sides.height.value_or(0), sides.width.value_or(0));
}

void CheckMeanImage(const Preprocessing& config, const InputSides& sides) {
  if (!config.mean_image) return;
  Check<InputError>(sides.width && sides.height,
                    "a mean image needs an input of a fixed size; specify it with {}",
                    kShapesOption);
  const Shape& shape = config.mean_image->shape();
  const Shape min_shape = {config.channel_count(), sides.height.value_or(0),
                           sides.width.value_or(0)};
  Check<InputError>(
      shape.size() == 3 && shape[0] == min_shape[0] && shape[1] >= min_shape[1] &&
          shape[2] >= min_shape[2],
      "the mean image {} is {}, which does not cover an input of {}; specify another with {}",
      config.mean_file, ToString(shape), ToString(min_shape), kMeanOption);
}

Geometry ResolveGeometry(const Preprocessing& config, const ImageInput& input) {
  Check<InputError>(input.shape.size() == 3 || input.shape.size() == 4,
                    "images need an input of rank 3 or 4, not {}", FormatShape(input));
  CheckType(config, input.dtype);
  const ImageLayout layout = config.layout ? *config.layout : InferLayout(input);
  CheckChannels(config, input, layout);
  const Axes axes(layout, input.shape.size());
  const InputSides sides = {GetSideLength(input, axes.width), GetSideLength(input, axes.height)};
  CheckResizeBox(config, sides);
  CheckMeanImage(config, sides);
  return {layout, sides, ResolveResizeLength(config, sides)};
}

/// The shape of a batch of one image of `size`.
Shape GetPreparedShape(const Preprocessing& config, ImageLayout layout, size_t rank,
                       ImageSize size) {
  Shape shape(rank, 1);
  const Axes axes(layout, rank);
  shape[axes.channel] = config.channel_count();
  shape[axes.height] = size.height;
  shape[axes.width] = size.width;
  return shape;
}

/// Returns an upper bound on what Prepare allocates in addition to the tensor.
int64_t EstimateScratchBytes(const ImageDecoder& image, const Framing& framing) {
  // Codec state; and row buffers, column tiles and filter weights, which grow with the sides.
  constexpr int64_t kFixedBytes = int64_t{2} << 20;
  constexpr int64_t kBytesPerRowOrColumn = 256;
  const ImageSize size = image.size();
  const ImageSize window = framing.GetWindow().size();
  int64_t bytes = image.peak_bytes() + kFixedBytes +
                  kBytesPerRowOrColumn * (size.width + size.height + window.width + window.height);
  const int64_t first_pass_pixels = IsVerticalPassFirst(size, framing.resized)
                                        ? size.width * window.height
                                        : window.width * size.height;
  if (framing.resized != size) bytes += first_pass_pixels * kPixelBytes;
  if (image.is_16_bit()) {
    // Resize16's wider pixels and its result, or the 8-bit copy for a uint8 input.
    bytes +=
        kPixelBytes * std::max(first_pass_pixels + 2 * window.pixel_count(), size.pixel_count());
  }
  return bytes;
}

// Returns the tensor to write to, once the image has determined the dynamic dimensions.
using TensorProvider = std::function<Tensor(ImageSize)>;

Placement Prepare(std::span<const std::byte> file, const Preprocessing& config,
                  const Geometry& geometry, const TensorProvider& get_tensor) {
  ImageDecoder image(file, config.channels == ChannelOrder::kGrey, geometry.max_pixels);
  const ImageSize size = image.size();
  const Framing framing = ComputeFraming(size, config, geometry.resize, geometry.sides);
  const Region window = framing.GetWindow();

  const Tensor tensor = get_tensor(framing.input);
  InputWriter writer(config, geometry.layout, framing.input, tensor);
  if (window.size() != framing.input) writer.Fill(config.fill);
  const TileSink sink = [&](const Bitmap& tile, int64_t x, int64_t y) {
    writer.Write(tile, framing.left + window.left + x, framing.top + window.top + y);
  };
  if (image.is_16_bit() && tensor.dtype() != DType::kUint8) {
    writer.Write(Resize16(std::move(image), config.interpolation, framing.resized, window),
                 framing.left + window.left, framing.top + window.top);
  } else if (framing.resized == size) {
    sink(std::move(image).Decode(window), 0, 0);
  } else if (config.interpolation == Interpolation::kNearest) {
    ResizeNearest(std::move(image), framing.resized, window, sink);
  } else if (config.interpolation == Interpolation::kOpenCvLinear) {
    ResizeOpenCvLinear(std::move(image), framing.resized, window, sink);
  } else {
    ResizeAntialiased(std::move(image), config.interpolation, framing.resized, window, sink);
  }
  writer.Finish();
  return {static_cast<double>(framing.resized.width) / static_cast<double>(size.width),
          static_cast<double>(framing.resized.height) / static_cast<double>(size.height),
          static_cast<double>(framing.left), static_cast<double>(framing.top)};
}

Placement PrepareSource(const ImageSource& image, const Preprocessing& config,
                        const Geometry& geometry, const TensorProvider& get_tensor) {
  const auto* path = std::get_if<std::filesystem::path>(&image);
  if (path == nullptr) {
    return Prepare(std::get<std::span<const std::byte>>(image), config, geometry, get_tensor);
  }
  const MappedFile file(*path);
  return WithErrorContext(path->string(),
                          [&] { return Prepare(file.bytes(), config, geometry, get_tensor); });
}

}  // namespace

Preprocessing ResolvePreprocessing(const Preprocessing& config, const ImageInput& input) {
  const Geometry geometry = ResolveGeometry(config, input);
  Preprocessing resolved = config;
  resolved.layout = geometry.layout;
  resolved.resize.reset();
  if (geometry.resize) resolved.resize = Ratio{static_cast<double>(*geometry.resize)};
  return resolved;
}

PreparedImage PrepareImage(const ImageSource& image, const Preprocessing& config,
                           const ImageInput& input, std::optional<int64_t> max_pixels) {
  Geometry geometry = ResolveGeometry(config, input);
  if (max_pixels) geometry.max_pixels = *max_pixels;
  PreparedImage prepared;
  prepared.placement = PrepareSource(image, config, geometry, [&](ImageSize size) {
    prepared.tensor =
        Tensor(input.dtype, GetPreparedShape(config, geometry.layout, input.shape.size(), size));
    return prepared.tensor;
  });
  return prepared;
}

PreprocessCost EstimatePrepareCost(std::span<const std::byte> file, const Preprocessing& config,
                                   const ImageInput& input, std::optional<int64_t> max_pixels) {
  const Geometry geometry = ResolveGeometry(config, input);
  const ImageDecoder image(file, /*grey=*/false, max_pixels.value_or(kMaxImagePixels));
  const Framing framing = ComputeFraming(image.size(), config, geometry.resize, geometry.sides);
  return {EstimateScratchBytes(image, framing),
          GetPreparedShape(config, geometry.layout, input.shape.size(), framing.input)};
}

Placement PrepareImageInto(const ImageSource& image, const Preprocessing& config, Tensor& batch,
                           int64_t row) {
  Check<InputError>(batch.rank() == 4 && row >= 0 && row < batch.shape()[0],
                    "cannot write image {} of a batch of shape {}", row, ToString(batch.shape()));
  return PrepareSource(image, config, ResolveGeometry(config, {batch.dtype(), batch.shape()}),
                       [&](ImageSize /*size*/) { return batch.Rows(row, row + 1); });
}

}  // namespace catamount
