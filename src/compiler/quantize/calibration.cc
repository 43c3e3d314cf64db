#include "compiler/quantize/calibration.h"

#include <set>

#include "base/check.h"
#include "base/integer.h"

namespace catamount::quantize {
namespace {

/// The number of patches sampled from each layer, over all samples.
constexpr int64_t kPatchesPerLayer = 4800;

}  // namespace

Calibration Calibrate(const CalibrationReader& read_data, CandidateCompiler& compiler,
                      const Progress& progress) {
  Calibration result;
  std::set<Value> observed;
  for (const QuantizationPoint& point : compiler.analysis().points) {
    result.statistics.emplace(point.value, GetChannelCount(point.value));
    observed.insert(point.value);
  }
  for (const Layer& layer : compiler.analysis().layers) {
    if (layer.precision != LayerPrecision::kInt8) continue;
    result.patches.emplace(layer.node, *layer.node);
    observed.insert(layer.node->input(0));
  }

  const std::vector<Value> taps(observed.begin(), observed.end());
  const auto runner = compiler.Compile(compiler.GetFloatPrecisions(), taps);
  const auto observe = [&](const Sample& sample, void (TensorStatistics::*add)(const Tensor&)) {
    std::map<Value, Tensor> tensors;
    if (taps.empty()) return tensors;
    for (const Tensor& tensor : runner->Run(sample)) tensors.emplace(taps[tensors.size()], tensor);
    for (const QuantizationPoint& point : compiler.analysis().points) {
      WithErrorContext(fmt::format("'{}'", point.value.node().name()),
                       [&] { (result.statistics.at(point.value).*add)(tensors.at(point.value)); });
    }
    return tensors;
  };
  result.samples =
      read_data([&](const Sample& sample) { observe(sample, &TensorStatistics::AddPeaks); });

  PlanCache gram = MakeGramRunner(compiler.thread_pool());
  const int64_t sample_count = std::ssize(result.samples.calibration);
  for (int64_t i = 0; i < sample_count; ++i) {
    const auto tensors = observe(result.samples.calibration[i], &TensorStatistics::Add);
    for (auto& [layer, patches] : result.patches) {
      patches.Add(tensors.at(layer->input(0)), CeilDiv(kPatchesPerLayer, sample_count), gram);
      result.input_shapes.try_emplace(layer, tensors.at(layer->input(0)).shape());
    }
    if (progress) progress("calibrating", i + 1, sample_count);
  }
  return result;
}

}  // namespace catamount::quantize
