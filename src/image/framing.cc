#include "image/framing.h"

#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "image/codecs/codec.h"

namespace catamount {
namespace {

// Returns a / b rounded half to even, like Python's round.
int64_t DivideRounded(int64_t a, int64_t b) {
  return std::llrint(static_cast<double>(a) / static_cast<double>(b));
}

// Returns the smallest size with the aspect ratio of `image` that covers `box`. Like torchvision,
// it truncates the long side.
ImageSize ScaleToCover(ImageSize image, ImageSize box) {
  return {std::max(box.width, box.height * image.width / image.height),
          std::max(box.height, box.width * image.height / image.width)};
}

// ScaleToCover as timm's ResizeKeepRatio computes it.
ImageSize ScaleToCoverRounded(ImageSize image, ImageSize box) {
  const auto width = static_cast<double>(image.width);
  const auto height = static_cast<double>(image.height);
  const double ratio =
      std::min(width / static_cast<double>(box.width), height / static_cast<double>(box.height));
  return {std::llrint(width / ratio), std::llrint(height / ratio)};
}

// Returns the largest size with the aspect ratio of `image` that fits in `box`.
ImageSize ScaleToFit(ImageSize image, ImageSize box) {
  return {std::clamp<int64_t>(DivideRounded(box.height * image.width, image.height), 1, box.width),
          std::clamp<int64_t>(DivideRounded(box.width * image.height, image.width), 1, box.height)};
}

Framing ComputeStaticFraming(ImageSize image, const Preprocessing& config,
                             std::optional<int64_t> resize, ImageSize input) {
  if (config.fit == Fit::kLetterbox) {
    const ImageSize resized = ScaleToFit(image, input);
    return {input, resized, (input.width - resized.width) / 2, (input.height - resized.height) / 2};
  }
  const ImageSize box =
      resize ? ScaleToCover(input, {*resize, *resize}) : config.resize_box.value_or(input);
  const auto cover = config.rounding == CropRounding::kTimm ? ScaleToCoverRounded : ScaleToCover;
  const ImageSize resized = config.fit == Fit::kCrop ? cover(image, box) : box;
  const auto halve = [&](int64_t margin) {
    return config.rounding == CropRounding::kTransformers ? margin / 2 : DivideRounded(margin, 2);
  };
  return {input, resized, -halve(resized.width - input.width),
          -halve(resized.height - input.height)};
}

}  // namespace

Region Framing::GetWindow() const {
  return {std::max<int64_t>(-left, 0), std::max<int64_t>(-top, 0),
          std::min(input.width, resized.width), std::min(input.height, resized.height)};
}

Framing ComputeFraming(ImageSize image, const Preprocessing& config, std::optional<int64_t> resize,
                       const InputSides& input) {
  if (input.width && input.height) {
    return ComputeStaticFraming(image, config, resize, {*input.width, *input.height});
  }
  // With a dynamic side, the input takes the image's aspect ratio, so `fit` does not apply.
  ImageSize size = image;
  if (input.width) {
    size = {*input.width, ScaleToCover(image, {*input.width, 1}).height};
  } else if (input.height) {
    size = {ScaleToCover(image, {1, *input.height}).width, *input.height};
  } else if (resize) {
    size = ScaleToCover(image, {*resize, *resize});
  }
  CheckImageSize(size, kMaxImagePixels, "the resized image");
  return {size, size};
}

}  // namespace catamount
