// Interpolation of a tensor at coordinates that are computed at run time.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace catamount::layers {

struct Sampler {
  enum class Filter : uint8_t { kNearest, kLinear, kCubic };
  /// Out-of-range values. The examples are the two elements before 1 2 3.
  enum class Padding : uint8_t {
    kZeros,    ///< 0 0
    kEdge,     ///< 1 1
    kReflect,  ///< 3 2
    kMirror,   ///< 2 1
  };
  /// kNearest rounds half to even.
  Filter filter = Filter::kLinear;
  Padding padding = Padding::kZeros;
  float cubic_a = -0.75F;
};

/// Samples `x` [batch, spatial..., channels] into [batch, points, channels]. `coordinates` has one
/// float32 [batch, points] for each spatial axis, in which element i has coordinate i.
Value Sample(Builder& b, const Sampler& sampler, Value x, const std::vector<Value>& coordinates);

/// Returns the int64 coordinate along spatial `axis` of each tap of `window` at each output
/// position. It broadcasts to [kernel..., positions...].
Value ComputeTapCoordinates(Builder& b, const op::Window& window, const Dims& positions, int axis);

/// Returns each tap's row-major offset into an input of `lengths`, as int64 [taps, positions]. A
/// tap in the padding gets the offset one past the last element.
Value ComputeTapOffsets(Builder& b, const op::Window& window, const Dims& positions,
                        const Dims& lengths);

}  // namespace catamount::layers
