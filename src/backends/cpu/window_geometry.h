#pragma once

#include "backends/cpu/range.h"
#include "graph/ops/window.h"

namespace catamount::cpu {

/// One spatial axis of a convolution or pooling window, with static sizes.
struct WindowGeometry {
  WindowGeometry(const op::WindowAxis& axis, int64_t in_size, int64_t out_size)
      : in_size(in_size),
        out_size(out_size),
        taps(axis.size),
        stride(axis.stride),
        dilation(axis.dilation),
        padding(axis.before.number()) {}

  /// Returns the input index that `tap` reads for `output`. It is outside [0, in_size) in padding.
  int64_t GetInputIndex(int64_t output, int64_t tap = 0) const {
    return output * stride + tap * dilation - padding;
  }
  /// Returns the taps that read no padding for `output`.
  Range GetValidTaps(int64_t output) const { return Clip(GetInputIndex(output), dilation, taps); }
  /// Returns the outputs for which `tap` reads no padding.
  Range GetValidOutputs(int64_t tap) const { return Clip(GetInputIndex(0, tap), stride, out_size); }
  /// Returns the outputs for which no tap reads padding.
  Range GetInterior() const { return GetValidOutputs(0).Intersect(GetValidOutputs(taps - 1)); }

  /// Drops the outer taps that read only padding, as when the input is smaller than the window.
  void DropPaddingTaps() {
    const Range used{GetValidTaps(out_size - 1).begin, GetValidTaps(0).end};
    if (used.size() <= 0) return;
    first_tap += used.begin;
    taps = used.size();
    padding -= used.begin * dilation;
  }

  int64_t in_size;
  int64_t out_size;
  int64_t taps;  ///< The kernel size.
  int64_t stride;
  int64_t dilation;
  int64_t padding;        ///< Before the first input.
  int64_t first_tap = 0;  ///< The index of tap 0 in the layer's weights.

 private:
  /// Returns the i in [0, count) for which first + i * step is in [0, in_size).
  Range Clip(int64_t first, int64_t step, int64_t count) const {
    return Range{CeilDiv(-first, step), CeilDiv(in_size - first, step)}.Intersect({0, count});
  }
};

}  // namespace catamount::cpu
