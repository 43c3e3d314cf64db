// Recurrences: one step function applied along a sequence.
#pragma once

#include <functional>
#include <vector>

#include "formats/symbols.h"
#include "graph/builder.h"

namespace catamount::layers {

struct Recurrence {
  /// Each is [steps, ...]. A step receives its own slice, without axis 0.
  std::vector<Value> sequences;
  std::vector<Value> states;
  /// Loop-invariant operands.
  std::vector<Value> weights;
};

/// Builds the next states, whose shapes must not change. It may use only the values passed to it.
using RecurrentStep = std::function<std::vector<Value>(Builder&, const Recurrence&)>;

/// Returns the final states, followed by the history of state 0 as [steps, ...]. A static step
/// count up to 1,024 is unrolled, so that back ends can run it. Any other becomes an op::Loop.
std::vector<Value> BuildRecurrence(Builder& b, Symbols& symbols, const Recurrence& initial,
                                   const RecurrentStep& step);

}  // namespace catamount::layers
