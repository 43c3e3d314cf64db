// Integer arithmetic for sizes and indices.
#pragma once

#include <cstdint>
#include <span>

#include "base/check.h"

namespace catamount {

/// a / b rounded toward negative infinity.
constexpr int64_t FloorDiv(int64_t a, int64_t b) {
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// a / b rounded toward positive infinity.
constexpr int64_t CeilDiv(int64_t a, int64_t b) {
  return a / b + (a % b != 0 && (a < 0) == (b < 0) ? 1 : 0);
}

constexpr int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDiv(a, multiple) * multiple; }

inline int64_t CheckedAdd(int64_t a, int64_t b) {
  int64_t sum = 0;
  Check(!__builtin_add_overflow(a, b, &sum), "a size overflows int64: {} + {}", a, b);
  return sum;
}

inline int64_t CheckedMul(int64_t a, int64_t b) {
  int64_t product = 0;
  Check(!__builtin_mul_overflow(a, b, &product), "a size overflows int64: {} * {}", a, b);
  return product;
}

inline int64_t ComputeProduct(std::span<const int64_t> factors) {
  int64_t product = 1;
  for (const int64_t factor : factors) product = CheckedMul(product, factor);
  return product;
}

}  // namespace catamount
