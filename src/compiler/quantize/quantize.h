// The post-training quantization pass. docs/quantization.md describes the method.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "backends/backend.h"
#include "backends/layers.h"
#include "compiler/quantize/calibration_data.h"

namespace catamount::quantize {

/// docs/quantization.md has the measurements behind this value.
inline constexpr double kDefaultTolerance = 0.15;

struct QuantizerOptions {
  LayerPrecision precision = LayerPrecision::kInt8;  ///< The lowest that a layer may get.
  /// Required for int8. Without it, the error is neither measured nor bounded.
  CalibrationReader read_calibration_data;
  double tolerance = kDefaultTolerance;
  /// Supplies costs and constraints, and need not be available. Null stands for the interpreter.
  std::shared_ptr<const Backend> target;
  /// Runs calibration and the candidates, on the host CPU.
  std::shared_ptr<ThreadPool> thread_pool;
  Progress progress;
};

struct QuantizationResult {
  Graph graph;
  // These are set only with calibration data.
  std::optional<QuantizationReport> report;
  std::map<std::string, double> layer_errors;  ///< By layer name.
};

/// Returns `graph` with each layer at the fastest precision that meets the tolerance. Throws
/// FileError or InputError for invalid calibration data.
QuantizationResult QuantizeGraph(const Graph& graph, const QuantizerOptions& options);

}  // namespace catamount::quantize
