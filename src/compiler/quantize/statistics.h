// Per-channel calibration statistics, in memory independent of the number of samples.
#pragma once

#include <cstdint>
#include <vector>

#include "catamount/tensor.h"

namespace catamount::quantize {

/// The two largest per-sample maxima of a channel's magnitude on one side of zero.
struct Peaks {
  void Add(float peak);

  float first = 0;
  /// The gap to `first` estimates how far a new sample may exceed it.
  float second = 0;
};

struct ChannelStatistics {
  Peaks below;
  Peaks above;
  // Sums over the samples passed to TensorStatistics::Add.
  double sum = 0;
  double squares = 0;
  double magnitudes = 0;
  double non_zeros = 0;
};

/// Statistics for each index of a float tensor's last axis.
class TensorStatistics {
 public:
  explicit TensorStatistics(int64_t channels) : channels_(channels) {}

  /// Adds one sample to the peaks only, which do not depend on the sample order. Throws InputError
  /// if it is not finite.
  void AddPeaks(const Tensor& sample);
  /// Adds it to the peaks and to the sums, whose rounding depends on the order.
  void Add(const Tensor& sample);

  size_t size() const { return channels_.size(); }
  const ChannelStatistics& operator[](size_t channel) const { return channels_[channel]; }
  /// The number of rows that the peaks cover.
  double rows() const { return rows_; }

  double GetMean(size_t channel) const { return channels_[channel].sum / moment_rows_; }
  double GetVariance(size_t channel) const;
  /// Returns the fraction of non-zero values.
  double GetDensity(size_t channel) const { return channels_[channel].non_zeros / moment_rows_; }
  /// Returns the mean magnitude of the non-zero values.
  double GetMagnitude(size_t channel) const;

 private:
  std::vector<ChannelStatistics> channels_;
  double rows_ = 0;
  double moment_rows_ = 0;
};

}  // namespace catamount::quantize
