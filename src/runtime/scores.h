// Converts a classifier's scores to labelled probabilities.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/enum.h"
#include "catamount/model.h"
#include "graph/graph.h"

namespace catamount {

enum class Activation : uint8_t { kNone, kSoftmax, kSigmoid };
constexpr auto GetEnumNames(Activation) { return MakeNames("none", "softmax", "sigmoid"); }

/// Returns the class count, if `graph` has one input and one float output of [batch, classes]. More
/// axes of length 1 may follow the batch, and an image model may omit either of the two.
std::optional<int64_t> GetClassCount(const Graph& graph);

/// Returns the `top` highest of one non-empty row of scores. Ties keep their order. A NaN ranks
/// first, and makes a whole softmax NaN. `labels` is empty or has one entry per score.
std::vector<Prediction> GetTopK(std::span<const float> scores, Activation activation,
                                std::span<const std::string> labels, int top);

}  // namespace catamount
