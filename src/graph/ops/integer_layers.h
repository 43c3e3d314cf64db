#pragma once

#include <span>

#include "graph/ops/window.h"
#include "graph/type.h"

namespace catamount::op {

/// The maximum number of terms in an integer layer's dot product, which keeps it within int32.
inline constexpr int64_t kMaxIntegerReductionLength = 65'536;

/// A Conv on 8-bit integers, whose float32 result is bit-identical on every back end:
///
///     y[o] = float(sum of (x - zero_point[channel]) * weights) * scale[o] + bias[o]
///
/// The sum is exact, and padding contributes nothing to it. The conversion, the multiplication and
/// the addition each round to float32. The operands are:
///
///     x           uint8, shaped as Conv's
///     weights     int8, shaped as Conv's
///     bias        float32 [outputs]
///     scale       float32 [outputs]
///     zero_point  uint8 [inputs]
///
/// If x has per-channel scales, they are already folded into the weights.
struct IntegerConv {
  static constexpr std::string_view kName = "integer_conv";
  Window window;
  int64_t groups = 1;

  static auto Fields(auto& self) {
    return std::tuple{Field{"window", self.window}, Field{"groups", self.groups}};
  }
  TensorType Infer(std::span<const TensorType> operands) const;
  void Reference(std::span<const Tensor> operands, Tensor& y) const;
};

/// The Dense counterpart of IntegerConv.
struct IntegerDense {
  static constexpr std::string_view kName = "integer_dense";

  static auto Fields(auto&) { return std::tuple{}; }
  static TensorType Infer(std::span<const TensorType> operands);
  static void Reference(std::span<const Tensor> operands, Tensor& y);
};

}  // namespace catamount::op
