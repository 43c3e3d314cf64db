#include "compiler/quantize/params.h"

#include <algorithm>
#include <cmath>

#include "base/integer.h"

namespace catamount::quantize {
namespace {

/// The maximum number of a consumer's output channels that the error model samples.
constexpr int64_t kMaxSampledOutputs = 96;
/// The approximate number of values that exceed a range, in a sample that exceeds it at all.
constexpr double kValuesPerPeak = 3;
constexpr double kMinScale = 1e-30;

double Square(double x) { return x * x; }

/// A channel's range is [-below, above].
struct Range {
  double below = 0;
  double above = 0;

  double width() const { return below + above; }
};

using Ranges = std::vector<Range>;

Ranges GetObservedRanges(const TensorStatistics& statistics, float Peaks::* peak,
                         double clip_ratio) {
  Ranges ranges(statistics.size());
  for (size_t c = 0; c < ranges.size(); ++c) {
    const double limit =
        clip_ratio == kNoClipping ? clip_ratio : clip_ratio * statistics.GetMagnitude(c);
    ranges[c] = {std::min<double>(statistics[c].below.*peak, limit),
                 std::min<double>(statistics[c].above.*peak, limit)};
  }
  return ranges;
}

Range ComputeHull(const Ranges& ranges) {
  return {std::ranges::max(ranges, {}, &Range::below).below,
          std::ranges::max(ranges, {}, &Range::above).above};
}

/// Widens each range toward `hull`: fully if `independence` is 0, and only by `headroom` if it
/// is 1. A channel that was always zero gets the median range.
Ranges WidenRanges(Ranges ranges, Range hull, double independence, double headroom) {
  Ranges active = ranges;
  std::erase_if(active, [](const Range& range) { return range.width() == 0; });
  std::ranges::stable_sort(active, {}, &Range::width);
  const auto widen = [&](double own_bound, double hull_bound) {
    return std::min(
        headroom * std::pow(own_bound, independence) * std::pow(hull_bound, 1 - independence),
        hull_bound);
  };
  for (Range& range : ranges) {
    if (range.width() == 0) range = active.empty() ? hull : active[active.size() / 2];
    range = {widen(range.below, hull.below), widen(range.above, hull.above)};
  }
  return ranges;
}

QuantizationParams MakeParams(const Ranges& ranges, bool reduce_range) {
  const double max_value = op::Quantize{.reduce_range = reduce_range}.max_value();
  QuantizationParams params{.reduce_range = reduce_range};
  for (const Range& range : ranges) {
    const double scale = range.width() == 0 ? 1 : std::max(range.width() / max_value, kMinScale);
    params.scales.push_back(static_cast<float>(scale));
    params.zero_points.push_back(static_cast<float>(std::round(range.below / scale)));
  }
  return params;
}

/// Estimates the squared relative error that quantization parameters cause in the outputs of a
/// point's consumers, assuming that all rounding errors are independent.
class ErrorModel {
 public:
  ErrorModel(const QuantizationAnalysis& analysis, const QuantizationPoint& point,
             const TensorStatistics& statistics)
      : statistics_(statistics), powers_(statistics.size()), gains_(statistics.size()) {
    double total = 0;
    for (size_t c = 0; c < powers_.size(); ++c) {
      // Bias correction removes most of the weight rounding error due to a channel's mean.
      powers_[c] = statistics.GetVariance(c) + 0.01 * Square(statistics.GetMean(c));
      total += powers_[c];
    }
    const bool is_residual = std::ranges::any_of(point.value.node().users(), [](const Node* user) {
      return user->As<op::Binary>() != nullptr;
    });
    if (is_residual && total > 0) std::ranges::fill(gains_, 1 / total);
    for (const auto& [layer, offset] : point.consumers) {
      AddConsumer(Filters(*analysis.layers[layer].node), offset);
    }
  }

  /// Returns the error from rounding the tensor and the weights.
  double EstimateRoundingError(const QuantizationParams& params) const {
    double error = 0;
    std::vector<double> quantized_powers = {0};  // A prefix sum over the channels.
    for (size_t c = 0; c < gains_.size(); ++c) {
      const double squared_scale = Square(params.scales[c]);
      error += gains_[c] * std::min(statistics_.GetDensity(c) * squared_scale / 12, powers_[c]);
      quantized_powers.push_back(quantized_powers.back() + powers_[c] / squared_scale);
    }
    const double limit = params.reduce_range ? kReducedWeightLimit : kWeightLimit;
    for (const Output& output : outputs_) {
      float max_weight = 0;
      for (size_t i = 0; i < output.max_weight.size(); ++i) {
        max_weight = std::max(max_weight, output.max_weight[i] * params.scales[output.first + i]);
      }
      const double power = quantized_powers[output.first + output.max_weight.size()] -
                           quantized_powers[output.first];
      error += output.weight * Square(max_weight / limit) / 12 * power;
    }
    return error;
  }

  /// Returns the error from clipping `peaks` to `ranges`.
  double EstimateClippingError(const Ranges& ranges, const Ranges& peaks) const {
    double error = 0;
    for (size_t c = 0; c < gains_.size(); ++c) {
      error += gains_[c] * (Square(std::max(peaks[c].below - ranges[c].below, 0.0)) +
                            Square(std::max(peaks[c].above - ranges[c].above, 0.0)));
    }
    return error * kValuesPerPeak / statistics_.rows();
  }

 private:
  /// One output channel of a consumer.
  struct Output {
    size_t first = 0;               ///< The first channel of the tensor that it reads.
    std::vector<float> max_weight;  ///< Its maximum weight magnitude for each channel from `first`.
    double weight = 0;
  };

  void AddConsumer(const Filters& filters, int64_t offset) {
    const int64_t stride = CeilDiv(filters.outputs, kMaxSampledOutputs);
    for (int64_t o = 0; o < filters.outputs; o += stride) {
      const int64_t start = filters.GetFirstChannel(o) - offset;
      const int64_t first = std::max<int64_t>(start, 0);
      const int64_t count = std::min(start + filters.group_channels, std::ssize(gains_)) - first;
      if (count <= 0) continue;

      Output output = {static_cast<size_t>(first), std::vector<float>(count)};
      std::vector<double> squares(count);
      double power = 0;
      for (int64_t tap = 0; tap < filters.taps; ++tap) {
        const auto weights =
            filters.GetRow(o).subspan(tap * filters.group_channels + first - start, count);
        for (int64_t i = 0; i < count; ++i) {
          output.max_weight[i] = std::max(output.max_weight[i], std::abs(weights[i]));
          squares[i] += Square(weights[i]);
          power += Square(weights[i]) * powers_[first + i];
        }
      }
      if (power == 0) continue;
      const double fraction = static_cast<double>(stride) / static_cast<double>(filters.outputs);
      for (int64_t i = 0; i < count; ++i) gains_[first + i] += squares[i] * fraction / power;
      output.weight = static_cast<double>(filters.taps) * fraction / power;
      outputs_.push_back(std::move(output));
    }
  }

  const TensorStatistics& statistics_;
  std::vector<double> powers_;
  std::vector<double> gains_;  ///< The output error per unit of squared error in each channel.
  std::vector<Output> outputs_;
};

}  // namespace

QuantizationParams ChooseQuantizationParams(const QuantizationAnalysis& analysis,
                                            const QuantizationPoint& point,
                                            const TensorStatistics& statistics, double clip_ratio,
                                            bool reduce_range) {
  const Ranges peaks = GetObservedRanges(statistics, &Peaks::first, clip_ratio);
  const Range hull = ComputeHull(peaks);
  const ErrorModel model(analysis, point, statistics);
  QuantizationParams best = MakeParams(Ranges(peaks.size(), hull), reduce_range);
  best.error = model.EstimateRoundingError(best);
  if (std::ssize(peaks) < analysis.constraints.min_per_channel_count) return best;

  const Ranges second_peaks = GetObservedRanges(statistics, &Peaks::second, clip_ratio);
  for (const double independence : {0.2, 0.4, 0.55, 0.7, 0.85, 1.0}) {
    for (const double headroom : {1.0, 1.15, 1.4, 2.0}) {
      QuantizationParams params =
          MakeParams(WidenRanges(peaks, hull, independence, headroom), reduce_range);
      // Estimate the clipping of new samples by leaving out the sample with the largest peak.
      params.error = model.EstimateRoundingError(params) +
                     model.EstimateClippingError(
                         WidenRanges(second_peaks, hull, independence, headroom), peaks);
      if (params.error < best.error) best = std::move(params);
    }
  }
  return best;
}

}  // namespace catamount::quantize
