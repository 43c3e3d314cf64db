// Linear quantization for all importers: real = (quantized - zero_point) * scale.
#pragma once

#include <optional>

#include "graph/builder.h"

namespace catamount::layers {

/// The scale and zero point are each a single element, a vector along `axis` of the quantized
/// tensor, or a tensor that broadcasts to it. They may be computed at run time.
struct QuantizationParams {
  std::optional<Value> scale;       ///< Defaults to 1.
  std::optional<Value> zero_point;  ///< Defaults to 0.
  int64_t axis = -1;
};

/// The minimum and maximum of a tensor's real values.
struct ValueRange {
  Value min;
  Value max;
};

inline bool IsEightBit(DType dtype) { return dtype == DType::kUint8 || dtype == DType::kInt8; }

/// Converts a scale or zero point to float32, shaped to broadcast against `x`.
Value BroadcastParameter(Builder& b, Value parameter, Value x, int64_t axis);

/// Rounds half to even, and saturates to `dtype`, which is int8 or uint8.
Value Quantize(Builder& b, Value x, const QuantizationParams& params, DType dtype);
/// Returns float32. With the default `params`, the values are unchanged.
Value Dequantize(Builder& b, Value quantized, const QuantizationParams& params = {});

/// Reduces all of `x` at run time. Both results keep its rank.
ValueRange ComputeRange(Builder& b, Value x);

}  // namespace catamount::layers
