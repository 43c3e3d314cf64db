#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include "catamount/tensor.h"

namespace catamount {

class Model;

/// A JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF or HEIC image: the path of a file, or its bytes.
using ImageSource = std::variant<std::filesystem::path, std::span<const std::byte>>;

/// Whether the extension of `path` is that of a supported image format, in any case.
bool HasImageExtension(const std::filesystem::path& path);

/// The number of leading bytes that HasImageSignature examines.
inline constexpr size_t kImageSignatureBytes = 64;

/// Whether a file that starts with `header` is an image, whatever its extension. It is false for
/// TIFF, whose signature camera raw files share.
bool HasImageSignature(std::span<const std::byte> header);

/// The preprocessing that converts images to a model's input, as text by option name:
///
///     preset         torchvision, caffe, ml-suite, keras or raw; the other options override it
///     fit            stretch, crop or letterbox
///     resize         the shorter side before the centre crop: a length, a multiple of the input's
///                    such as 256/224, or none; or both sides as HEIGHTxWIDTH
///     rounding       of the resized size and the crop offset: torchvision, transformers or timm
///     interpolation  nearest, bilinear, bicubic or lanczos (Pillow's), or opencv-linear
///     fill           the pixel value of letterbox padding, 114 by default
///     channels       rgb, bgr or grey
///     scale          multiplies the 0-255 values: a number or a fraction such as 1/255
///     mean, std      comma-separated, one value or one per channel; applied after the scale.
///                    The mean may also be the path of a mean image (.binaryproto)
///     layout         nchw or nhwc; by default the one that the input's shape allows
///
/// Without a preset, all of fit, interpolation, channels, scale, mean and std must be given.
/// docs/images.md has the details.
using PreprocessOptions = std::map<std::string, std::string>;

/// The image-to-input transform. A point (x, y) of the upright image is at
/// (x * scale_x + offset_x, y * scale_y + offset_y) in the input.
struct Placement {
  double scale_x = 1;
  double scale_y = 1;
  double offset_x = 0;
  double offset_y = 0;
};

/// A preprocessed image, as a batch of one for a model's input.
struct PreparedImage {
  Tensor tensor;
  Placement placement;
};

/// The memory that Model::Preprocess needs for one encoded image.
struct PreprocessCost {
  /// An upper bound on the memory of decoding and resizing, which is freed when Preprocess returns.
  /// It includes neither the encoded image nor the tensor.
  int64_t scratch_bytes = 0;
  Shape shape;  ///< Of the tensor.
};

/// Reads only the header of `image`. Throws InputError, as Model::Preprocess does, if the header is
/// invalid or the image has more than `max_pixels`.
PreprocessCost EstimatePreprocessCost(const Model& model, std::span<const std::byte> image,
                                      std::optional<int64_t> max_pixels = {});

}  // namespace catamount
