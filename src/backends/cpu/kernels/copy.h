// Strided matrix copy.
#pragma once

#include <cstdint>

#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

/// out[r * out_stride + c] = in[r * in_row_stride + c * in_column_stride]
struct CopyArgs {
  const void* in;
  int64_t in_row_stride;
  int64_t in_column_stride;
  void* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

extern const Kernel<void(const CopyArgs&)> kCopy;  ///< For 32-bit elements.
extern const Kernel<void(const CopyArgs&)> kCopyBytes;

}  // namespace catamount::cpu
