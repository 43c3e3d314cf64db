// MXNet's quantized tensors: 8-bit values, plus the minimum and maximum of their real range.
#pragma once

#include <optional>

#include "formats/layers/quantization.h"
#include "formats/mxnet/node_context.h"

namespace catamount::mxnet::lower {

/// Two float tensors of shape [1]. They are constants if the model was calibrated.
using Range = layers::ValueRange;

/// The divisor that converts a range to a scale. MXNet's operators use different ones, even for the
/// same tensor, and each operator's choice is reproduced.
enum class ScaleConvention : uint8_t {
  kHalfInteger,  ///< 127.5 for int8 and 255.5 for uint8.
  kInteger,      ///< 127 and 255.
};
using enum ScaleConvention;

/// The scale of an empty range. Its square is still a normal float32.
inline constexpr float kMinScale = 1e-15F;

/// Quantization is symmetric: the zero point is 0, and the scale is max(|min|, |max|) / divisor.
Value ComputeScale(Builder& b, DType dtype, const Range& range,
                   ScaleConvention convention = kHalfInteger);

/// Where MXNet has int32 accumulators, `values` holds the floats that they represent.
struct QuantizedTensor {
  Value GetScale(Builder& b, ScaleConvention convention = kHalfInteger) const;
  Value ToFloat(Builder& b, ScaleConvention convention = kHalfInteger) const;

  Value values;
  Range range;
};

/// Reads input `values_index`, whose range is in inputs `range_index` and `range_index + 1`.
QuantizedTensor GetQuantizedInput(NodeContext& node, size_t values_index, size_t range_index);
/// Reads min_calib_range and max_calib_range, if both are present.
std::optional<Range> ReadCalibratedRange(NodeContext& node, Builder& b);
/// Computes the range of all elements of `x` at run time.
Range ComputeDynamicRange(Builder& b, Value x);
/// Returns max(|min|, |max|).
Value ComputeMaxAbs(Builder& b, const Range& range);
Range MakeSymmetricRange(Builder& b, Value max_abs);

QuantizedTensor QuantizeTensor(Builder& b, Value x, DType dtype, const Range& range,
                               ScaleConvention convention = kHalfInteger);
/// Wraps the floats `x`, which MXNet stores as int32 multiples of `scale`.
QuantizedTensor WrapAccumulators(Builder& b, Value x, Value scale);

/// Sets the outputs of `node` to the values, minimum and maximum, and returns the values.
Value SetQuantizedOutputs(NodeContext& node, const QuantizedTensor& tensor);

}  // namespace catamount::mxnet::lower
