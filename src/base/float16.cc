#include "base/float16.h"

#include <fp16.h>

#include <algorithm>
#include <cmath>

namespace catamount {

Float16 Float16::FromFloat(float value) { return {fp16_ieee_from_fp32_value(value)}; }

float Float16::ToFloat() const { return fp16_ieee_to_fp32_value(bits); }

float RoundToFloat16(float value) { return Float16::FromFloat(value).ToFloat(); }

float RoundToBfloat16(float value) {
  if (std::isnan(value)) return value;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t rounding_bias = 0x7FFF + ((bits >> 16) & 1);
  return DecodeBfloat16(static_cast<uint16_t>((bits + rounding_bias) >> 16));
}

Tensor EncodeFloat16(const Tensor& floats) {
  Tensor halves(DType::kFloat16, floats.shape());
  std::ranges::transform(floats.values<float>(), halves.values<Float16>().begin(),
                         [](float value) { return Float16::FromFloat(value); });
  return halves;
}

Tensor DecodeFloat16(const Tensor& halves) {
  Tensor floats(DType::kFloat32, halves.shape());
  std::ranges::transform(halves.values<Float16>(), floats.values<float>().begin(),
                         [](Float16 value) { return value.ToFloat(); });
  return floats;
}

}  // namespace catamount
