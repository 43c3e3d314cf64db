// Calibration: running the f32 graph on sample inputs to collect tensor statistics.
#pragma once

#include <map>

#include "compiler/quantize/calibration_data.h"
#include "compiler/quantize/evaluation.h"
#include "compiler/quantize/patch_statistics.h"
#include "compiler/quantize/statistics.h"

namespace catamount::quantize {

struct Calibration {
  Samples samples;
  std::map<Value, TensorStatistics> statistics;    ///< For each quantization point.
  std::map<const Node*, PatchStatistics> patches;  ///< For each layer that can run in int8.
  std::map<const Node*, Shape> input_shapes;       ///< Of the same layers, in the first sample.
};

/// Reads the calibration data, and collects statistics from every sample that is not held out.
/// Throws FileError or InputError.
Calibration Calibrate(const CalibrationReader& read_data, CandidateCompiler& compiler,
                      const Progress& progress);

}  // namespace catamount::quantize
