// Matching a float tensor to the 8-bit tensor from which it was dequantized.
#pragma once

#include <optional>
#include <vector>

#include "graph/builder.h"

namespace catamount {

/// A Dequantize followed by any number of views (Reshape, Transpose or Slice).
struct DequantizeMatch {
  /// Returns nullopt unless the source is 8-bit and its parameters are per-tensor or per-axis.
  static std::optional<DequantizeMatch> Match(Value value);

  /// The operands of the Dequantize.
  Value source() const { return dequantized.input(0); }
  Value scale() const { return dequantized.input(1); }
  Value zero_point() const { return dequantized.input(2); }

  bool HasConstantParameters() const;
  /// Whether the parameters are constant, with positive scales, and equal to those of `other`: a
  /// Quantize or a Dequantize whose parameters vary along `other_axis`.
  bool HasSameParameters(Value other, std::optional<int> other_axis) const;

  /// Applies the views to `x`, which has the shape of source().
  Value ApplyViews(Builder& builder, Value x) const;
  /// Returns the quantized values in the layout of the matched tensor.
  Value BuildQuantizedView(Builder& builder) const { return ApplyViews(builder, source()); }

  Value dequantized;
  std::vector<Value> views;  ///< In execution order.
  int axis = 0;              ///< The quantization axis after the views, or kNoAxis.
};

/// Returns the axis along which the parameters of a Quantize or Dequantize vary: kNoAxis if they
/// are per-tensor, and nullopt if there are several.
std::optional<int> GetQuantizationAxis(Value value);

/// Whether `value` is a dequantized 8-bit constant, such as a quantized layer's weights.
bool IsQuantizedConstant(Value value);

/// Added to an int8 value and to its zero point to convert them to uint8.
inline constexpr double kUnsignedOffset = 128;

}  // namespace catamount
