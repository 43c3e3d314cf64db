#pragma once

#include "graph/type.h"

namespace catamount::op {

/// The geometry of a convolution or pooling window along one spatial axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim before;  ///< Padding, never negative.
  Dim after;

  static auto Fields(auto& self) {
    return std::tuple{Field{"size", self.size}, Field{"stride", self.stride},
                      Field{"dilation", self.dilation}, Field{"before", self.before},
                      Field{"after", self.after}};
  }

  /// The effective kernel size, including dilation.
  int64_t span() const { return (size - 1) * dilation + 1; }
  /// Returns the number of window positions that fit within a padded input of `length`.
  Dim ComputeOutputLength(const Dim& length) const;
  /// Returns the input index of kernel `tap` at output `position`; out of range for padding.
  int64_t GetInputIndex(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - before.number();
  }
};

/// One entry for each spatial axis of a channels-last tensor: [batch, spatial..., channels].
using Window = std::vector<WindowAxis>;

/// Checks that `window` is valid, and that `x` is a float tensor with its spatial axes.
void CheckWindow(const Window& window, const TensorType& x);

/// Returns the kernel size of each axis.
Shape GetKernelShape(const Window& window);

/// Returns the flat index, over the batch and spatial axes of `input`, that kernel `tap` reads for
/// the output `pixel` = [batch, position...]. Returns -1 for padding.
int64_t GetInputPixel(const Window& window, const Shape& input, const Shape& pixel,
                      const Shape& tap);

}  // namespace catamount::op
