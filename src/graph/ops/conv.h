#pragma once

#include "graph/ops/precision.h"
#include "graph/ops/window.h"
#include "graph/type.h"

namespace catamount::op {

/// Cross-correlation, channels-last, padded with zeros.
///
///     x        [batch, spatial..., inputs]
///     weights  [outputs, kernel..., inputs / groups]
///     bias     [outputs]
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  int64_t groups = 1;
  Precision precision = Precision::kFloat32;

  static auto Fields(auto& self) {
    return std::tuple{Field{"window", self.window}, Field{"groups", self.groups},
                      Field{"precision", self.precision}};
  }
  TensorType Infer(const TensorType& x, const TensorType& weights, const TensorType& bias) const;
  void Reference(const Tensor& x, const Tensor& weights, const Tensor& bias, Tensor& y) const;
};

/// Transposed convolution, with operands shaped as Conv's. Input position p times kernel tap t is
/// added to output position p * stride + t * dilation - before. `after` crops the end of the
/// output, and `output_padding` extends it.
struct ConvTranspose {
  static constexpr std::string_view kName = "conv_transpose";
  Window window;
  int64_t groups = 1;
  Dims output_padding;

  static auto Fields(auto& self) {
    return std::tuple{Field{"window", self.window}, Field{"groups", self.groups},
                      Field{"extra", self.output_padding}};
  }
  TensorType Infer(const TensorType& x, const TensorType& weights, const TensorType& bias) const;
  void Reference(const Tensor& x, const Tensor& weights, const Tensor& bias, Tensor& y) const;
};

}  // namespace catamount::op
