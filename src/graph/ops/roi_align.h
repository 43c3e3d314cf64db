#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Divides each box into `height` x `width` bins, and pools a grid of bilinear samples in each.
///
///     x              [batch, rows, columns, channels]
///     boxes          float32 [n, 4], as left, top, right, bottom; pixel i lies at i
///     batch_indices  int64 [n], the image that each box refers to
///     result         [n, height, width, channels]
///
/// A sample up to one pixel outside the image takes the edge value; one farther out is 0.
struct RoiAlign {
  static constexpr std::string_view kName = "roi_align";
  int64_t height = 1;
  int64_t width = 1;
  /// The samples per bin along each axis. 0 means the bin's size, rounded up.
  int64_t sampling_ratio = 0;
  /// Whether a bin is the maximum of its weighted pixels, as in ONNX, or the mean of its samples.
  bool uses_max = false;

  static auto Fields(auto& self) {
    return std::tuple{Field{"height", self.height}, Field{"width", self.width},
                      Field{"grid", self.sampling_ratio}, Field{"takes_max", self.uses_max}};
  }
  TensorType Infer(const TensorType& x, const TensorType& boxes,
                   const TensorType& batch_indices) const;
  void Reference(const Tensor& x, const Tensor& boxes, const Tensor& batch_indices,
                 Tensor& y) const;
};

}  // namespace catamount::op
