// The geometry of resizing, cropping and padding an image to a model's input.
#pragma once

#include <cstdint>
#include <optional>

#include "image/bitmap.h"
#include "image/preprocessing.h"

namespace catamount {

/// The width and height of a model's input. A dynamic one is absent, and follows the image.
struct InputSides {
  std::optional<int64_t> width;
  std::optional<int64_t> height;
};

/// An image is resized and then positioned on the input, which crops it or pads it.
struct Framing {
  /// Returns the region of the resized image that lies within the input.
  Region GetWindow() const;

  ImageSize input;
  ImageSize resized;
  /// The position of the resized image's top-left corner in the input; negative if it is cropped.
  int64_t left = 0;
  int64_t top = 0;
};

/// `resize` is the length that `config.resize` resolves to. Throws InputError if the input would be
/// too large.
Framing ComputeFraming(ImageSize image, const Preprocessing& config, std::optional<int64_t> resize,
                       const InputSides& input);

}  // namespace catamount
