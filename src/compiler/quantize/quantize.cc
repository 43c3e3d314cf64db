#include "compiler/quantize/quantize.h"

#include <algorithm>

#include "compiler/quantize/state.h"

namespace catamount::quantize {

QuantizationResult QuantizeGraph(const Graph& graph, const QuantizerOptions& options) {
  const QuantizationAnalysis analysis(
      graph, options.precision,
      options.target ? options.target->GetQuantizationConstraints() : QuantizationConstraints());
  if (!options.read_calibration_data)
    return {RewriteGraph(analysis, GetFastestPrecisions(analysis), {})};

  QuantizerState state(analysis, options);
  const Samples& samples = state.calibration.samples;
  const std::span<const Sample> checked = samples.GetChecked();
  state.ReportProgress("checking");
  const ErrorEvaluator evaluator(state.compiler, checked, samples.normalized_checked);
  state.metrics = evaluator.Measure(state.precisions);
  std::vector<std::string> promoted;
  if (state.metrics.error > options.tolerance) {
    promoted = ApplyMixedPrecisionFallback(state, evaluator);
  } else {
    ReduceRanges(state, evaluator);
  }

  QuantizationResult result = {RewriteGraph(analysis, state.precisions, state.int8)};
  const std::vector<double> errors =
      MeasureLayerErrors(state.compiler, state.precisions, GetFirstSamples(checked));
  for (size_t i = 0; i < errors.size(); ++i) {
    double& error = result.layer_errors[analysis.layers[i].node->name()];
    error = std::max(error, errors[i]);
  }
  result.report = {
      .precision = std::string(GetName(options.precision)),
      .tolerance = options.tolerance,
      .error = state.metrics.error,
      .agreement = state.metrics.agreement,
      .calibrated = std::ssize(samples.calibration) - samples.copy_count + samples.discarded_count,
      .held_out = std::ssize(samples.held_out),
      .passed_over = samples.skipped_count,
      .lifted = std::move(promoted),
      .speedup = MeasureSpeedup(state.compiler, state.precisions, checked[0])};
  return result;
}

}  // namespace catamount::quantize
