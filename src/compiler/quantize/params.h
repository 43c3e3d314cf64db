// Choosing a tensor's quantization scales and zero points.
#pragma once

#include <limits>
#include <vector>

#include "compiler/quantize/analysis.h"
#include "compiler/quantize/statistics.h"

namespace catamount::quantize {

/// For each channel of a tensor: real value = (quantized value - zero_point) * scale.
struct QuantizationParams {
  std::vector<float> scales;
  std::vector<float> zero_points;
  bool reduce_range = false;  ///< Whether quantized values have 7 bits instead of 8.
  double error = 0;           ///< The estimated squared relative error in the consumers' outputs.
};

inline constexpr double kNoClipping = std::numeric_limits<double>::infinity();

/// Returns the parameters that minimize the estimated error in the consumers of `point`.
///
/// A channel's own range gives it the smallest scale. But scales fold into the consumers' weights,
/// which then round more coarsely, and a range from few samples clips new ones. So the candidates
/// run from one per-tensor range to independent per-channel ranges, with varying headroom.
///
/// Values beyond `clip_ratio` times their channel's mean magnitude are clipped. `reduce_range`
/// selects 7 bits, and assumes reduced-range weights.
QuantizationParams ChooseQuantizationParams(const QuantizationAnalysis& analysis,
                                            const QuantizationPoint& point,
                                            const TensorStatistics& statistics,
                                            double clip_ratio = kNoClipping,
                                            bool reduce_range = false);

}  // namespace catamount::quantize
