#pragma once

#include <cstdint>

#include "base/enum.h"

namespace catamount::op {

/// The arithmetic that a back end may use for a float layer. The reference interpreter ignores it.
enum class Precision : uint8_t {
  kFloat32,
  /// Multiplication in any 16-bit format that is at least as accurate as bfloat16.
  kHalf,
  /// Direct float32 multiplication, summed in any order. It excludes Winograd transforms, which
  /// round even if all terms and sums are representable. See graph/rounding_analysis.h.
  kExact,
};

constexpr auto GetEnumNames(Precision) { return MakeNames("f32", "half", "exact"); }

}  // namespace catamount::op
