#include "compiler/quantize/state.h"

#include <algorithm>

#include "compiler/quantize/weights.h"

namespace catamount::quantize {

Precisions GetFastestPrecisions(const QuantizationAnalysis& analysis) {
  Precisions precisions(analysis.layers.size());
  std::ranges::transform(analysis.layers, precisions.begin(), &Layer::precision);
  return precisions;
}

QuantizerState::QuantizerState(const QuantizationAnalysis& graph_analysis,
                               const QuantizerOptions& quantizer_options)
    : analysis(graph_analysis),
      options(quantizer_options),
      precisions(GetFastestPrecisions(analysis)),
      compiler(analysis, int8, options.thread_pool),
      calibration(Calibrate(options.read_calibration_data, compiler, options.progress)) {
  for (size_t i = 0; i < analysis.points.size(); ++i) {
    const QuantizationPoint& point = analysis.points[i];
    int8.point_params[point.value] =
        ChooseQuantizationParams(analysis, point, calibration.statistics.at(point.value));
    ReportProgress("choosing ranges", i + 1, analysis.points.size());
  }
  for (size_t i = 0; i < precisions.size(); ++i) {
    if (precisions[i] == LayerPrecision::kInt8) RoundWeights(i);
    ReportProgress("rounding weights", i + 1, precisions.size());
  }
}

double QuantizerState::EstimateSavedCycles(const Node& layer, OperandRange from,
                                           OperandRange to) const {
  if (options.target == nullptr) return 0;
  const Shape& input_shape = calibration.input_shapes.at(&layer);
  return options.target->EstimateInt8Cycles(layer, input_shape, from) -
         options.target->EstimateInt8Cycles(layer, input_shape, to);
}

std::vector<op::Constant> QuantizerState::ComputeOperands(const Node& layer,
                                                          bool reduce_range) const {
  using enum OperandRange;
  // Bounded pairs cost a fraction of a bit, so they are used wherever they save any time.
  const OperandRange default_range =
      EstimateSavedCycles(layer, kFull, kBoundedPairs) > 0 ? kBoundedPairs : kFull;
  return QuantizeWeights(layer, int8.GetParams(layer.input(0)), calibration.patches.at(&layer),
                         reduce_range ? kReduced : default_range);
}

void QuantizerState::RoundWeights(size_t index) {
  const Node& node = *analysis.layers[index].node;
  int8.operands[&node] = ComputeOperands(node);
}

void QuantizerState::ReportProgress(std::string_view stage, size_t done, size_t total) const {
  if (!options.progress) return;
  options.progress(stage, static_cast<int64_t>(done), static_cast<int64_t>(total));
}

}  // namespace catamount::quantize
