#include "backends/cpu/steps/equalization.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/cpu/kernels/magnitudes.h"
#include "backends/cpu/steps/conv.h"

namespace catamount::cpu {
namespace {

/// Rows are not equalized if the mean magnitude is at most this multiple of the minimum.
constexpr float kMaxRowImbalance = 4;
/// An output ignores a channel if its weights for it are below this share of the channel's mean.
constexpr double kIgnoredWeightRatio = 1.0 / 32;
/// Outputs whose weights are below this share of the median output's have decayed in training.
constexpr double kDeadOutputRatio = 5e-4;
/// The ratio of the norms of an image layer's bias and weights that implies a large input offset.
constexpr double kMaxBiasRatio = 32;
constexpr int64_t kMaxImageChannels = 4;

/// Returns 1 / x, or 0 where either is out of the normal range.
float InvertOrZero(float x) { return x > 1e-37F && x < 1e37F ? 1 / x : 0; }

/// Whether more outputs ignore some input channel than chance explains. `filters` is
/// [outputs, taps..., channels].
bool HasIgnoredChannel(const Tensor& filters) {
  const int64_t outputs = filters.shape().front();
  const int64_t channels = filters.shape().back();
  const int64_t taps = filters.size() / outputs / channels;
  const std::span<const float> weights = filters.values<float>();
  std::vector<float> magnitudes(outputs * channels);
  std::vector<double> norms(outputs);
  for (int64_t output = 0; output < outputs; ++output) {
    float* sums = &magnitudes[output * channels];
    for (int64_t tap = output * taps; tap < (output + 1) * taps; ++tap) {
      for (int64_t c = 0; c < channels; ++c) sums[c] += std::abs(weights[tap * channels + c]);
    }
    norms[output] = std::accumulate(sums, sums + channels, 0.0);
    if (!std::isfinite(norms[output])) return false;
  }
  std::vector<double> sorted_norms = norms;
  std::ranges::sort(sorted_norms);
  const double dead_norm = kDeadOutputRatio * sorted_norms[outputs / 2];
  const auto for_each_share = [&](const auto& visit) {
    for (int64_t output = 0; output < outputs; ++output) {
      if (norms[output] <= dead_norm) continue;
      const double scale = 1 / norms[output];
      for (int64_t c = 0; c < channels; ++c) visit(c, magnitudes[output * channels + c] * scale);
    }
  };
  const int64_t live_count = std::ranges::count_if(norms, [&](double n) { return n > dead_norm; });
  std::vector<double> share_sums(channels);
  for_each_share([&](int64_t c, double share) { share_sums[c] += share; });
  std::vector<int64_t> ignored_counts(channels);
  for_each_share([&](int64_t c, double share) {
    if (share * static_cast<double>(live_count) < kIgnoredWeightRatio * share_sums[c]) {
      ++ignored_counts[c];
    }
  });
  // Of normally distributed weights, 2% are ignored by chance.
  return std::ranges::max(ignored_counts) > 8 + live_count / 8;
}

double ComputeNorm(const Tensor& tensor) {
  const std::span<const float> values = tensor.values<float>();
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

}  // namespace

bool ComputeEqualization(RhsMatrix rhs, int64_t depth, int64_t columns, float* factors,
                         float* inverses, float* scratch) {
  const auto [data, row_stride, column_stride] = rhs;
  // The kernels need contiguous rows.
  const bool is_transposed = row_stride == 1;
  MagnitudeSumArgs args = is_transposed ? MagnitudeSumArgs{data, column_stride, columns, depth}
                                        : MagnitudeSumArgs{data, row_stride, depth, columns};
  const Isa isa = GetHostIsa();

  // Each column is normalized first, since it has a scale of its own.
  std::fill_n(inverses, depth, 1.0F);
  args.weights = inverses;
  args.out = scratch;
  (is_transposed ? kSumRowMagnitudes : kSumColumnMagnitudes)[isa](args);
  std::transform(scratch, scratch + columns, scratch, InvertOrZero);
  args.weights = scratch;
  args.out = factors;
  (is_transposed ? kSumColumnMagnitudes : kSumRowMagnitudes)[isa](args);

  const std::span magnitudes(factors, depth);
  const float mean = std::reduce(magnitudes.begin(), magnitudes.end()) / static_cast<float>(depth);
  const auto [min, max] = std::ranges::minmax(magnitudes);
  if (!std::isfinite(mean) || min * kMaxRowImbalance >= mean) return false;
  const float scale = 1 / max;
  for (int64_t k = 0; k < depth; ++k) {
    factors[k] *= scale;
    inverses[k] = InvertOrZero(factors[k]);
  }
  return true;
}

bool IsAccurateInInt16(const FusionRegion& region, int64_t groups, Planner& planner) {
  const auto check_weights = [&] {
    const Tensor weights = LoadParameter(region, kWeights);
    if (groups * weights.shape().back() <= kMaxImageChannels &&
        ComputeNorm(LoadParameter(region, kBias)) > kMaxBiasRatio * ComputeNorm(weights)) {
      return false;
    }
    const int64_t outputs = weights.shape().front() / groups;
    for (int64_t group = 0; group < groups; ++group) {
      if (HasIgnoredChannel(weights.Rows(group * outputs, (group + 1) * outputs))) return false;
    }
    return true;
  };
  return planner.GetStatistic(fmt::format("int16 accuracy {}", groups), GetParameters(region),
                              check_weights) != 0;
}

}  // namespace catamount::cpu
