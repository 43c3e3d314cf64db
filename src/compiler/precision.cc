#include "compiler/precision.h"

#include "base/check.h"
#include "base/option_names.h"
#include "compiler/quantize/analysis.h"
#include "compiler/quantize/quantize.h"

namespace catamount {
namespace {

LayerPrecision ParsePrecision(const CompileOptions& options) {
  return ParseEnum<LayerPrecision>(options.precision, "precision");
}

bool HasCalibrationData(const CompileOptions& options) {
  return !std::holds_alternative<std::monostate>(options.calibration);
}

}  // namespace

void CheckPrecisionOptions(const CompileOptions& options) {
  const bool has_data = HasCalibrationData(options);
  Check<InputError>(
      ParsePrecision(options) != LayerPrecision::kFloat32 || !(has_data || options.tolerance),
      "calibration data and a tolerance need a reduced precision; select int8 or half with {}",
      kPrecisionOption);
  if (!options.tolerance) return;
  Check<InputError>(*options.tolerance >= 0 && *options.tolerance <= 1,
                    "the tolerance must be from 0 to 1, but is {}", *options.tolerance);
  Check<InputError>(has_data, "a tolerance needs calibration data; pass typical inputs with {}",
                    kCalibrationOption);
}

void ApplyPrecision(const CompileOptions& options, const ModelSignature& signature,
                    std::shared_ptr<ThreadPool> thread_pool, Artifact& artifact) {
  const LayerPrecision precision = ParsePrecision(options);
  if (precision == LayerPrecision::kFloat32) return;
  if (precision == LayerPrecision::kInt8 && quantize::HasIntegerLayers(*artifact.graph)) return;

  quantize::QuantizerOptions quantizer_options = {
      .precision = precision,
      .tolerance = options.tolerance.value_or(quantize::kDefaultTolerance),
      .target = FindBackend(options.targets.front()),
      .thread_pool = std::move(thread_pool),
      .progress = options.progress};
  if (HasCalibrationData(options)) {
    quantizer_options.read_calibration_data = [&](const quantize::SampleSink& on_discard) {
      return quantize::ReadCalibrationData(signature, artifact.any_batch, options, on_discard);
    };
  } else {
    Check<InputError>(precision != LayerPrecision::kInt8,
                      "int8 needs calibration data; pass about 100 typical inputs with {}, or use "
                      "half, which needs none",
                      kCalibrationOption);
  }
  auto [graph, report, layer_errors] = quantize::QuantizeGraph(*artifact.graph, quantizer_options);
  if (options.observer.on_pass) options.observer.on_pass("quantize", ToString(graph));
  artifact.graph = std::make_shared<const Graph>(std::move(graph));
  artifact.quantization = std::move(report);
  artifact.layer_errors = std::move(layer_errors);
}

}  // namespace catamount
