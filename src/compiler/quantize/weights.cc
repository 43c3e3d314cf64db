#include "compiler/quantize/weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/dtype.h"

namespace catamount::quantize {
namespace {

using Block = PatchStatistics::Block;

/// The number of output channels rounded together, which the compiler vectorizes.
constexpr int64_t kLanes = 16;
using Lanes = std::array<float, kLanes>;

/// Returns the lower triangle of the block's covariance, in units of `input_scales`. The diagonal
/// is damped, more strongly for fewer patches, to suppress spurious correlations.
std::vector<double> ComputeDampedCovariance(const PatchStatistics& patches, const Block& block,
                                            std::span<const float> input_scales) {
  const int64_t n = block.size;
  std::vector<double> matrix(n * n);
  double trace = 0;
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      matrix[i * n + j] = patches.GetCovariance(block, i, j) / input_scales[i] / input_scales[j];
    }
    trace += matrix[i * n + i];
  }
  const double damping = 0.002 + 0.25 * static_cast<double>(n) / std::max(patches.count(), 1.0);
  for (int64_t i = 0; i < n; ++i) {
    double& variance = matrix[i * n + i];
    // Rounding the input adds a variance of 1/12.
    variance += damping * (variance + trace / static_cast<double>(n)) / 2 + 1.0 / 12;
  }
  return matrix;
}

/// Entry [k, j], for j > k, is the fraction of weight j's error that weight k compensates: L[j, k]
/// / L[k, k] for the Cholesky factor L of the covariance. All are 0 if it is not positive definite.
std::vector<float> ComputeErrorFeedback(std::vector<double> matrix, int64_t n) {
  std::vector<float> feedback(n * n);
  for (int64_t j = 0; j < n; ++j) {
    double* row = &matrix[j * n];
    for (int64_t k = 0; k <= j; ++k) {
      const double* above = &matrix[k * n];
      const double residual = row[k] - std::transform_reduce(row, row + k, above, 0.0);
      if (k == j && !(residual > 0)) return std::vector<float>(n * n);
      row[k] = k == j ? std::sqrt(residual) : residual / above[k];
      feedback[k * n + j] = static_cast<float>(row[k] / above[k]);
    }
  }
  return feedback;
}

/// Rounds `weights` from the last to the first, and returns the rounding error of each.
std::vector<Lanes> RoundWithFeedback(std::vector<Lanes>& weights, std::span<const float> feedback,
                                     float max_weight) {
  const size_t n = weights.size();
  std::vector<Lanes> errors(n);
  for (size_t k = n; k-- > 0;) {
    Lanes compensated = weights[k];
    for (size_t j = k + 1; j < n; ++j) {
      const float coefficient = feedback[k * n + j];
#pragma GCC unroll 16
      for (int64_t lane = 0; lane < kLanes; ++lane)
        compensated[lane] += coefficient * errors[j][lane];
    }
    for (int64_t lane = 0; lane < kLanes; ++lane) {
      const float rounded = std::rint(std::clamp(compensated[lane], -max_weight, max_weight));
      errors[k][lane] = weights[k][lane] - rounded;
      weights[k][lane] = rounded;
    }
  }
  return errors;
}

/// Returns the weight scale of each output channel, after the input scales are folded in.
std::vector<float> ComputeWeightScales(const Filters& filters, const QuantizationParams& params,
                                       float max_weight, bool bounds_pairs) {
  const float pair_ratio = bounds_pairs ? max_weight / kWeightPairLimit : 0;
  std::vector<float> scales;
  for (int64_t o = 0; o < filters.outputs; ++o) {
    const std::span<const float> row = filters.GetRow(o);
    const auto input_scales =
        std::span(params.scales).subspan(filters.GetFirstChannel(o), filters.group_channels);
    float largest = 0;
    float previous = 0;
    for (size_t tap = 0; tap < row.size(); tap += input_scales.size()) {
      for (size_t i = 0; i < input_scales.size(); ++i) {
        const float weight = row[tap + i] * input_scales[i];
        const float pair = std::exchange(previous, weight) + weight;
        largest = std::max({largest, std::abs(weight), std::abs(pair) * pair_ratio});
      }
    }
    scales.push_back(std::max(largest / max_weight, std::numeric_limits<float>::min()));
  }
  return scales;
}

/// Clamps the few sums of adjacent weights that rounding has pushed beyond kWeightPairLimit.
void LimitPairs(std::span<int8_t> quantized) {
  for (size_t i = 0; i + 1 < quantized.size(); ++i) {
    const int pair = quantized[i] + quantized[i + 1];
    const int excess = pair - std::clamp(pair, -kWeightPairLimit, kWeightPairLimit);
    quantized[i] = static_cast<int8_t>(quantized[i] - excess);
  }
}

}  // namespace

std::vector<op::Constant> QuantizeWeights(const Node& layer, const QuantizationParams& params,
                                          const PatchStatistics& patches, OperandRange range) {
  const float max_weight = range == OperandRange::kReduced ? kReducedWeightLimit : kWeightLimit;
  const bool bounds_pairs = range == OperandRange::kBoundedPairs;
  const Filters filters(layer);
  const int64_t reduction_length = filters.taps * filters.group_channels;
  const int64_t group_outputs = filters.outputs / filters.groups;
  const std::vector<float> scales = ComputeWeightScales(filters, params, max_weight, bounds_pairs);
  Tensor quantized(DType::kInt8, filters.weights.shape());
  Tensor bias = Tensor::Copy(DType::kFloat32, {filters.outputs},
                             layer.input(2).As<op::Constant>()->data.bytes());

  for (const Block& block : patches.blocks()) {
    std::vector<float> input_scales;
    std::vector<double> means;     // In units of the input scales.
    std::vector<int64_t> offsets;  // Within a row of weights.
    for (int64_t entry = block.first; entry < block.first + block.size; ++entry) {
      const int64_t channel = entry / filters.taps;
      input_scales.push_back(params.scales[channel]);
      means.push_back(patches.GetMean(entry) / input_scales.back());
      offsets.push_back(entry % filters.taps * filters.group_channels +
                        channel % filters.group_channels);
    }
    const std::vector<float> feedback =
        ComputeErrorFeedback(ComputeDampedCovariance(patches, block, input_scales), block.size);

    const int64_t end = (block.first / reduction_length + 1) * group_outputs;
    for (int64_t first = end - group_outputs; first < end; first += kLanes) {
      const int64_t lanes = std::min(kLanes, end - first);
      std::vector<Lanes> weights(block.size);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const std::span<const float> row = filters.GetRow(first + lane);
        for (int64_t i = 0; i < block.size; ++i) {
          weights[i][lane] = row[offsets[i]] * input_scales[i] / scales[first + lane];
        }
      }
      const std::vector<Lanes> errors = RoundWithFeedback(weights, feedback, max_weight);
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const auto row =
            quantized.values<int8_t>().subspan((first + lane) * reduction_length, reduction_length);
        double mean_error = 0;
        for (int64_t i = 0; i < block.size; ++i) {
          row[offsets[i]] = ConvertElement<int8_t>(weights[i][lane]);
          mean_error += errors[i][lane] * means[i];
        }
        bias.values<float>()[first + lane] += static_cast<float>(mean_error * scales[first + lane]);
      }
    }
  }
  for (int64_t output = 0; bounds_pairs && output < filters.outputs; ++output) {
    LimitPairs(quantized.values<int8_t>().subspan(output * reduction_length, reduction_length));
  }
  const Tensor zero_points =
      Tensor::Of({std::ssize(params.zero_points)}, params.zero_points).ConvertedTo(DType::kUint8);
  return {op::Constant::FromTensor(quantized), op::Constant::FromTensor(bias),
          op::Constant::FromTensor(Tensor::Of({filters.outputs}, scales)),
          op::Constant::FromTensor(zero_points)};
}

}  // namespace catamount::quantize
