// The configuration that converts images to a model's input.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/enum.h"
#include "catamount/image.h"
#include "image/bitmap.h"

namespace catamount {

/// How an image is fitted to an input with another aspect ratio.
enum class Fit : uint8_t { kStretch, kCrop, kLetterbox };
constexpr auto GetEnumNames(Fit) { return MakeNames("stretch", "crop", "letterbox"); }

/// Pillow's four filters, of which all but the first antialias, and OpenCV's INTER_LINEAR.
enum class Interpolation : uint8_t { kNearest, kBilinear, kBicubic, kLanczos, kOpenCvLinear };
constexpr auto GetEnumNames(Interpolation) {
  return MakeNames("nearest", "bilinear", "bicubic", "lanczos", "opencv-linear");
}

/// The library whose rounding of the size and the crop offset applies. torchvision truncates the
/// long side and rounds the offset half to even. Transformers rounds the offset down. timm's
/// ResizeKeepRatio rounds the long side to nearest.
enum class CropRounding : uint8_t { kTorchvision, kTransformers, kTimm };
constexpr auto GetEnumNames(CropRounding) {
  return MakeNames("torchvision", "transformers", "timm");
}

enum class ChannelOrder : uint8_t { kRgb, kBgr, kGrey };
constexpr auto GetEnumNames(ChannelOrder) { return MakeNames("rgb", "bgr", "grey"); }

enum class ImageLayout : uint8_t { kNchw, kNhwc };
constexpr auto GetEnumNames(ImageLayout) { return MakeNames("nchw", "nhwc"); }

/// A number as it was written. The terms stay separate because x / 255 and x * (1 / 255) round
/// differently.
struct Ratio {
  double numerator = 1;
  std::optional<double> denominator;

  bool operator==(const Ratio&) const = default;
};

/// A complete preprocessing configuration. docs/images.md describes the options.
struct Preprocessing {
  /// Applies `options` on top of their preset. Without a preset, every option that has no neutral
  /// value is required. Throws InputError, also for empty options.
  static Preprocessing FromOptions(const PreprocessOptions& options);

  /// Returns every option, without a preset. FromOptions is its exact inverse.
  PreprocessOptions ToOptions() const;

  int channel_count() const { return channels == ChannelOrder::kGrey ? 1 : 3; }

  bool operator==(const Preprocessing&) const = default;

  Fit fit = Fit::kStretch;
  /// The shorter side before the centre crop: a length or, with a denominator, a multiple of the
  /// input's shorter side.
  std::optional<Ratio> resize;
  /// Set instead of `resize` if both sides are given.
  std::optional<ImageSize> resize_box;
  CropRounding rounding = CropRounding::kTorchvision;
  Interpolation interpolation = Interpolation::kBilinear;
  /// The pixel value of letterbox padding.
  uint8_t fill = 114;
  ChannelOrder channels = ChannelOrder::kRgb;
  /// A pixel value x becomes (x * scale - mean) / std. Lists have one value, or one per channel.
  Ratio scale;
  std::vector<double> mean = {0};
  std::vector<double> std = {1};
  /// The file of a mean image, which replaces `mean`. Its reader sets `mean_image`: float32
  /// [channels, height, width], which is centred on the input.
  std::string mean_file;
  std::shared_ptr<const Tensor> mean_image;
  /// If absent, it is inferred from the input's shape.
  std::optional<ImageLayout> layout;
};

}  // namespace catamount
