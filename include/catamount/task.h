#pragma once

#include <cstdint>
#include <string_view>

namespace catamount {

/// The meaning of a model's outputs, which selects the postprocessing in the CLI and the server.
enum class Task : uint8_t {
  kRaw,       ///< No postprocessing: the outputs are returned as tensors.
  kClassify,  ///< The only output holds a score for each class.
};

/// Returns "raw" or "classify".
std::string_view ToString(Task task);
/// The inverse of ToString. Throws InputError, listing the names, for any other.
Task ParseTask(std::string_view name);

}  // namespace catamount
