// Conversions between f32 and other storage types. Those of uint8 match op::Quantize and
// op::Dequantize bit for bit.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/isa.h"
#include "backends/storage_type.h"

namespace catamount::cpu {

/// A clamp followed by a Quantize, precomputed per column. Each array is read in whole vectors.
struct Quantization {
  const float* inverse_scales;
  const float* lows;  ///< The bounds on x * inverse_scale.
  const float* highs;
  const float* zero_points;
};

struct Dequantization {
  const float* scales;
  const float* zero_points;
};

/// One value per column or, if `is_splat`, one for all columns.
struct PerColumn {
  const float* data;
  bool is_splat;
};

struct ConvertArgs {
  const void* in;
  int64_t in_stride;
  void* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

/// Only kQuantize uses `max_value`, at which it saturates.
using ConvertFunction = void(const ConvertArgs&, PerColumn scales, PerColumn zero_points,
                             float max_value);
extern const Kernel<ConvertFunction> kQuantize;
extern const Kernel<ConvertFunction> kDequantize;

/// Converts f32 to kFloat16, or to kUint8 with a Quantization.
extern const Kernel<void(const ConvertArgs&, StorageType, Quantization)> kStoreFloats;

}  // namespace catamount::cpu
