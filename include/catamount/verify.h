#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catamount/model.h"

namespace catamount {

/// The difference between one tensor and the reference interpreter's.
struct Deviation {
  std::string name;
  double error = 0;  ///< Relative RMS error.
};

/// The difference between a layer, including the elementwise operators around it, and the reference
/// interpreter's result for the same inputs.
struct LayerDeviation {
  std::string name;
  std::string kinds;      ///< Of its operators, such as "integer_conv+clamp+quantize".
  std::string precision;  ///< See LayerInfo::precision.
  double error = 0;       ///< Relative RMS error.
  double limit = 0;       ///< The maximum error that rounding can explain.
};

struct Verification {
  double tolerance = 0;
  /// At a reduced precision these may exceed the tolerance, because rounding errors accumulate.
  std::vector<Deviation> outputs;
  std::vector<LayerDeviation> layers;
  /// The first incorrect layer. It is set if and only if verification failed.
  std::optional<Deviation> first_difference;
};

/// Runs `inputs` through the model and through the reference interpreter, and compares them.
/// `tolerance` is for f32. docs/cli.md gives the limits for half and int8.
Verification Verify(const Model& model, const NamedTensors& inputs, double tolerance = 1e-4);

}  // namespace catamount
