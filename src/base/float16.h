// The 16-bit floating-point formats. catamount/tensor.h declares Float16.
#pragma once

#include <bit>
#include <cstdint>

#include "catamount/tensor.h"

namespace catamount {

/// Returns the float16 or bfloat16 number nearest to `value`, with ties to even. NaN stays NaN.
float RoundToFloat16(float value);
float RoundToBfloat16(float value);

inline float DecodeBfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

/// Convert a tensor from float32 to float16, and from float16 to float32.
Tensor EncodeFloat16(const Tensor& floats);
Tensor DecodeFloat16(const Tensor& halves);

}  // namespace catamount
