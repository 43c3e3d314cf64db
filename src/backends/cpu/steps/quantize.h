#pragma once

#include "backends/cpu/kernels/quantize.h"
#include "backends/cpu/planner.h"

namespace catamount::cpu {

/// Emits the step of a Quantize or a Dequantize that is not fused.
void EmitConversion(const Node& node, Planner& planner);

/// Emits a step that subtracts the per-channel constant `zero_points` from the uint8 `input`, and
/// returns its f32 result.
Matrix EmitZeroPointSubtraction(Value input, Value zero_points, Planner& planner);

/// The constant parameters of a fused Quantize or Dequantize, packed per channel.
class QuantizationParams {
 public:
  /// For a Quantize, `clamp` is applied first, by folding it into the saturation bounds.
  QuantizationParams(const Node& node, op::Clamp clamp, Planner& planner);

  Quantization GetQuantization(const Frame& frame, int64_t channel) const {
    return {GetRow(frame, kInverseScales, channel), GetRow(frame, kLows, channel),
            GetRow(frame, kHighs, channel), GetRow(frame, kZeroPoints, channel)};
  }
  Dequantization GetDequantization(const Frame& frame, int64_t channel) const {
    return {GetRow(frame, kScales, channel), GetRow(frame, kZeroPoints, channel)};
  }

 private:
  enum Row : uint8_t { kScales, kZeroPoints, kInverseScales, kLows, kHighs, kRowCount };

  const float* GetRow(const Frame& frame, Row row, int64_t channel) const {
    return frame.GetPointer(buffer_, row * stride_ + channel);
  }

  int64_t stride_;
  BufferId buffer_;
};

}  // namespace catamount::cpu
