#pragma once

#include <cstdint>

#include "passes/rewriter.h"

namespace catamount {

/// Runs the target-independent passes on `graph`. Its inputs, outputs and symbolic dimensions are
/// preserved, and so are its results, within each rule's Contract. Returns the rewrite count.
int64_t Simplify(Graph& graph, Rewriter rewriter = Rewriter());

}  // namespace catamount
