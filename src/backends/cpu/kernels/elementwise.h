// Elementwise functions over a tile of floats.
#pragma once

#include <array>
#include <cstdint>
#include <variant>

#include "backends/cpu/kernels/isa.h"
#include "graph/ops/binary.h"
#include "graph/ops/clamp.h"
#include "graph/ops/round_float.h"
#include "graph/ops/unary.h"

namespace catamount::cpu {

/// A `stride` of 0 broadcasts one row, and `is_splat` broadcasts the first value of each row.
struct ElementwiseOperand {
  const float* data = nullptr;
  int64_t stride = 0;
  bool is_splat = false;
};

/// a * b + c, rounded once or twice.
struct MulAdd {};

/// Binary's comparisons are not supported.
using ElementwiseFunction = std::variant<op::Unary, op::Clamp, op::Binary, op::RoundFloat, MulAdd>;

/// out = function(operands...). `out` may alias an operand.
struct ElementwiseArgs {
  std::array<ElementwiseOperand, 3> operands;
  float* out;
  int64_t out_stride;
  int64_t rows;
  int64_t columns;
};

extern const Kernel<void(const ElementwiseFunction&, const ElementwiseArgs&)> kElementwise;

}  // namespace catamount::cpu
