// Applies preprocessing to images. Every function is thread-safe.
#pragma once

#include <cstdint>
#include <optional>

#include "catamount/image.h"
#include "catamount/tensor.h"
#include "image/preprocessing.h"

namespace catamount {

/// The input of a model that images are prepared for.
struct ImageInput {
  /// Marks a dynamic dimension in `shape`.
  static constexpr int64_t kDynamic = -1;

  DType dtype = DType::kFloat32;  ///< float32 or uint8.
  Shape shape;                    ///< Of rank 4, or of rank 3 without the batch axis.
};

/// Checks that `config` fits `input`, and returns it with the values that depend on the input made
/// explicit: the layout, and `resize` as a length. Throws InputError.
Preprocessing ResolvePreprocessing(const Preprocessing& config, const ImageInput& input);

/// Decodes `image` and applies `config`, resolved or not. The tensor has the input's type and rank,
/// and a batch size of 1. Throws InputError, or FileError for a file that cannot be read.
PreparedImage PrepareImage(const ImageSource& image, const Preprocessing& config,
                           const ImageInput& input, std::optional<int64_t> max_pixels = {});

/// Estimates from the header of `file` the memory that PrepareImage needs. Throws InputError.
PreprocessCost EstimatePrepareCost(std::span<const std::byte> file, const Preprocessing& config,
                                   const ImageInput& input, std::optional<int64_t> max_pixels = {});

/// Like PrepareImage, into `row` of `batch`, a rank-4 tensor with the input's type and shape.
/// Threads may write different rows concurrently.
Placement PrepareImageInto(const ImageSource& image, const Preprocessing& config, Tensor& batch,
                           int64_t row);

}  // namespace catamount
