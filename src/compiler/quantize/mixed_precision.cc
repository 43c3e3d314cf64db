#include <algorithm>
#include <functional>
#include <optional>

#include "compiler/quantize/state.h"

namespace catamount::quantize {
namespace {

/// Clipping is tried on the inputs of this many layers, the most sensitive ones.
constexpr size_t kClippedLayers = 6;

/// Returns the output error when only `layers` have reduced precision.
double MeasureSensitivity(const QuantizerState& state, const ErrorEvaluator& evaluator,
                          const std::vector<size_t>& layers) {
  Precisions precisions = state.compiler.GetFloatPrecisions();
  for (const size_t layer : layers) precisions[layer] = state.precisions[layer];
  return evaluator.Measure(precisions).error;
}

/// Clips the outliers of `point` if that lowers the output error by 10%; only the outputs can
/// distinguish outliers from peaks that matter. Returns the point's consumers if they changed.
std::vector<size_t> TryClipping(QuantizerState& state, const ErrorEvaluator& evaluator,
                                const QuantizationPoint& point) {
  std::vector<size_t> consumers(point.consumers.size());
  std::ranges::transform(point.consumers, consumers.begin(), &QuantizationPoint::Consumer::layer);
  double min_error = 0.9 * MeasureSensitivity(state, evaluator, consumers);
  std::optional<Int8Config> best;
  Int8Config unclipped = state.int8;
  for (const double clip_ratio : {64, 24, 10, 5}) {
    state.int8.point_params[point.value] = ChooseQuantizationParams(
        state.analysis, point, state.calibration.statistics.at(point.value), clip_ratio);
    for (const size_t layer : consumers) state.RoundWeights(layer);
    if (const double error = MeasureSensitivity(state, evaluator, consumers); error < min_error) {
      min_error = error;
      best = state.int8;
    }
  }
  if (!best) consumers.clear();
  state.int8 = std::move(best).value_or(std::move(unclipped));
  return consumers;
}

/// Returns the reduced-precision layers by descending sensitivity, after clipping the worst.
std::vector<size_t> RankAndClip(QuantizerState& state) {
  const ErrorEvaluator evaluator(state.compiler,
                                 GetFirstSamples(state.calibration.samples.calibration));
  std::vector<size_t> ranking;
  std::vector<double> sensitivities(state.precisions.size());
  for (size_t i = 0; i < state.precisions.size(); ++i) {
    if (state.precisions[i] == LayerPrecision::kFloat32) continue;
    ranking.push_back(i);
    sensitivities[i] = MeasureSensitivity(state, evaluator, {i});
    state.ReportProgress("measuring sensitivity", i + 1, state.precisions.size());
  }
  const auto sort = [&] {
    std::ranges::stable_sort(ranking, std::greater(), [&](size_t i) { return sensitivities[i]; });
  };
  sort();

  const auto worst = std::span(ranking).first(std::min(ranking.size(), kClippedLayers));
  for (size_t i = 0; i < state.analysis.points.size(); ++i) {
    const QuantizationPoint& point = state.analysis.points[i];
    const auto found = std::ranges::find_first_of(point.consumers, worst, std::equal_to(),
                                                  &QuantizationPoint::Consumer::layer);
    if (found == point.consumers.end()) continue;
    for (const size_t layer : TryClipping(state, evaluator, point))
      sensitivities[layer] = MeasureSensitivity(state, evaluator, {layer});
    state.ReportProgress("clipping outliers", i + 1, state.analysis.points.size());
  }
  sort();
  return ranking;
}

/// Promotes the shortest prefix of `ranking` that meets the tolerance to `precision`, or else all.
void PromoteLayers(QuantizerState& state, const ErrorEvaluator& evaluator,
                   std::vector<size_t> ranking, LayerPrecision precision) {
  std::erase_if(ranking, [&](size_t layer) { return state.precisions[layer] >= precision; });
  const Precisions initial = state.precisions;
  // Exponential search, then bisection. `min_passing` is past the end until a count passes.
  size_t max_failing = 0;
  size_t min_passing = ranking.size() + 1;
  while (max_failing + 1 < min_passing) {
    state.ReportProgress("promoting layers");
    const size_t count = std::min(2 * max_failing + 1, (max_failing + min_passing) / 2);
    Precisions precisions = initial;
    for (size_t i = 0; i < count; ++i) precisions[ranking[i]] = precision;
    const ErrorMetrics metrics = evaluator.Measure(precisions);
    const bool passes = metrics.error <= state.options.tolerance;
    (passes ? min_passing : max_failing) = count;
    if (passes || count == ranking.size()) {
      state.precisions = std::move(precisions);
      state.metrics = metrics;
    }
  }
}

}  // namespace

std::vector<std::string> ApplyMixedPrecisionFallback(QuantizerState& state,
                                                     const ErrorEvaluator& evaluator) {
  const std::vector<size_t> ranking = RankAndClip(state);
  state.metrics = evaluator.Measure(state.precisions);
  for (const LayerPrecision precision : {LayerPrecision::kHalf, LayerPrecision::kFloat32}) {
    if (state.metrics.error > state.options.tolerance)
      PromoteLayers(state, evaluator, ranking, precision);
  }
  std::vector<std::string> promoted;
  for (const size_t i : ranking) {
    const Layer& layer = state.analysis.layers[i];
    if (state.precisions[i] != layer.precision) promoted.push_back(layer.node->name());
  }
  return promoted;
}

}  // namespace catamount::quantize
