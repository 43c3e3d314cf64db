#include "compiler/quantize/statistics.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"

namespace catamount::quantize {

void Peaks::Add(float peak) {
  second = std::max(second, std::min(first, peak));
  first = std::max(first, peak);
}

void TensorStatistics::AddPeaks(const Tensor& sample) {
  const std::span<const float> values = sample.values<float>();
  std::vector<float> lows(size());
  std::vector<float> highs(size());
  bool finite = true;
  for (size_t row = 0; row < values.size(); row += size()) {
    for (size_t c = 0; c < size(); ++c) {
      const float value = values[row + c];
      lows[c] = std::min(lows[c], value);
      highs[c] = std::max(highs[c], value);
      finite &= std::isfinite(value);
    }
    ++rows_;
  }
  Check<InputError>(finite, "the calibration data give values that are not finite");
  for (size_t c = 0; c < size(); ++c) {
    channels_[c].below.Add(-lows[c]);
    channels_[c].above.Add(highs[c]);
  }
}

void TensorStatistics::Add(const Tensor& sample) {
  AddPeaks(sample);
  const std::span<const float> values = sample.values<float>();
  for (size_t row = 0; row < values.size(); row += size()) {
    for (size_t c = 0; c < size(); ++c) {
      const double value = values[row + c];
      ChannelStatistics& channel = channels_[c];
      channel.sum += value;
      channel.squares += value * value;
      channel.magnitudes += std::abs(value);
      channel.non_zeros += static_cast<double>(value != 0);
    }
    ++moment_rows_;
  }
}

double TensorStatistics::GetVariance(size_t channel) const {
  const double mean = GetMean(channel);
  return std::max(channels_[channel].squares / moment_rows_ - mean * mean, 0.0);
}

double TensorStatistics::GetMagnitude(size_t channel) const {
  return channels_[channel].magnitudes / std::max(channels_[channel].non_zeros, 1.0);
}

}  // namespace catamount::quantize
