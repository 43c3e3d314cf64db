// The quantizer's current choices, and the stages that refine them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/quantize/calibration.h"
#include "compiler/quantize/quantize.h"

namespace catamount::quantize {

/// Returns the fastest precision of each layer in `analysis`.
Precisions GetFastestPrecisions(const QuantizationAnalysis& analysis);

struct QuantizerState {
  /// Calibrates, and starts from the fastest choices. It keeps references to its arguments. Throws
  /// FileError or InputError for invalid calibration data.
  QuantizerState(const QuantizationAnalysis& graph_analysis,
                 const QuantizerOptions& quantizer_options);
  QuantizerState(const QuantizerState&) = delete;
  QuantizerState& operator=(const QuantizerState&) = delete;

  /// Returns the cycles that `layer` saves on the target if its operand range changes as given.
  double EstimateSavedCycles(const Node& layer, OperandRange from, OperandRange to) const;

  /// Returns the integer operands of `layer` for its current input parameters.
  std::vector<op::Constant> ComputeOperands(const Node& layer, bool reduce_range = false) const;
  /// Updates those operands in `int8` for the layer at `index` in the analysis.
  void RoundWeights(size_t index);

  /// A `total` of 0 means that it is unknown.
  void ReportProgress(std::string_view stage, size_t done = 0, size_t total = 0) const;

  const QuantizationAnalysis& analysis;
  const QuantizerOptions& options;

  Precisions precisions;
  Int8Config int8;
  CandidateCompiler compiler;  ///< Refers to `int8`.
  Calibration calibration;
  ErrorMetrics metrics;  ///< Of the current choices, once they have been evaluated.
};

/// For when the fastest choices exceed the tolerance: clips tensors and promotes layers, to f32 if
/// necessary, until they meet it. Returns the promoted layers' names, the most sensitive first.
std::vector<std::string> ApplyMixedPrecisionFallback(QuantizerState& state,
                                                     const ErrorEvaluator& evaluator);

/// Reduces as many activations and weights to 7 bits as the unused tolerance allows, for targets
/// that multiply those faster. `state` has been evaluated.
void ReduceRanges(QuantizerState& state, const ErrorEvaluator& evaluator);

}  // namespace catamount::quantize
