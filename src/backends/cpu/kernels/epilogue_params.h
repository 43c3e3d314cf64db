#pragma once

#include <cstdint>
#include <limits>

#include "backends/cpu/kernels/piecewise_polynomial.h"
#include "backends/cpu/kernels/quantize.h"
#include "graph/ops/clamp.h"

namespace catamount::cpu {

/// The identity, for kernels that always clamp.
inline constexpr op::Clamp kNoClamp{.low = -std::numeric_limits<float>::infinity()};

/// A matrix that a kernel loads as f32. Each kernel states which storage types it supports.
struct InputMatrix {
  const void* data = nullptr;
  int64_t stride = 0;  ///< In elements.
  StorageType storage = StorageType::kFloat32;
  Dequantization dequantization{};  ///< For kUint8.
};

/// A matrix that a kernel stores f32 results in.
struct OutputMatrix {
  void* data = nullptr;
  int64_t stride = 0;
  StorageType storage = StorageType::kFloat32;
  Quantization quantization{};  ///< For kUint8. Its bounds replace the epilogue's clamp.
};

/// What a kernel computes while a result is in registers: out = clamp(activation(result + addend)).
struct EpilogueParams {
  /// Adds to the output, as every depth slice but the first must.
  void AccumulateIntoOutput() { addend = {out.data, out.stride}; }

  /// Stores the sum unchanged, as every depth slice but the last must.
  void SkipActivation() {
    activation = nullptr;
    clamp = kNoClamp;
  }

  InputMatrix addend;  ///< Its data may be null, or that of `out`.
  const PiecewisePolynomial* activation = nullptr;
  op::Clamp clamp = kNoClamp;
  OutputMatrix out;
};

}  // namespace catamount::cpu
