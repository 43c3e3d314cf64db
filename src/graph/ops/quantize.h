#pragma once

#include "graph/type.h"

namespace catamount::op {

/// saturate(round(x * (1 / scale)) + zero_point). Ties round to even, each operation rounds to
/// float32, and NaN maps to the minimum of the type.
///
/// `scale` is positive, and `zero_point` holds integers within the type's range. Both are float
/// tensors that are broadcast to x, so they may be per-channel or computed at run time.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  DType to = DType::kUint8;  ///< Or kInt8, which back ends do not support.
  /// For kUint8: saturates at 127 (7 bits), which lets some CPUs use faster kernels.
  bool reduce_range = false;

  static auto Fields(auto& self) {
    return std::tuple{Field{"to", self.to}, Field{"narrow", self.reduce_range}};
  }
  /// The largest quantized value.
  constexpr float max_value() const { return to == DType::kInt8 || reduce_range ? 127 : 255; }
  TensorType Infer(const TensorType& x, const TensorType& scale,
                   const TensorType& zero_point) const;
  void Reference(const Tensor& x, const Tensor& scale, const Tensor& zero_point, Tensor& y) const;
};

/// (q - zero_point) * scale in float32, for q of any integer type. The parameters are as in
/// Quantize.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";

  static auto Fields(auto&) { return std::tuple{}; }
  static TensorType Infer(const TensorType& q, const TensorType& scale,
                          const TensorType& zero_point);
  static void Reference(const Tensor& q, const Tensor& scale, const Tensor& zero_point, Tensor& y);
};

}  // namespace catamount::op
