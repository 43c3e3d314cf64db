#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "catamount/model.h"

namespace catamount::cli {

/// The result of `run` for one input, from a local model or from a server.
struct Result {
  std::string input;
  std::optional<Placement> placement;  ///< Set for an image.
  std::vector<std::string> output_names;
  std::vector<Tensor> outputs;
  /// Set for a classifier: the top classes of each batch row.
  std::optional<std::vector<std::vector<Prediction>>> predictions;
  std::string error;  ///< Empty on success. Otherwise it includes the input's name.
};

enum class ResultFormat : uint8_t { kText, kJson, kJsonLines, kCsv };

}  // namespace catamount::cli
