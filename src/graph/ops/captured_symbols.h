// The outer symbols that an If or a Loop passes to its subgraphs.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "base/check.h"
#include "graph/type.h"

namespace catamount::op {

inline Bindings BindCapturedSymbols(const std::vector<std::string>& symbols, const Dims& values) {
  Check(symbols.size() == values.size(), "expected values for {} symbols, but got {}",
        symbols.size(), values.size());
  Bindings bindings;
  for (size_t i = 0; i < symbols.size(); ++i) bindings[symbols[i]] = values[i];
  return bindings;
}

/// Whether `dim`, from a subgraph, depends only on `captured` symbols.
inline bool IsKnownOutside(const Dim& dim, const Bindings& captured) {
  std::set<std::string> used;
  dim.CollectSymbols(used);
  return std::ranges::all_of(used, [&](const auto& name) { return captured.contains(name); });
}

/// Returns a new symbol for the data-dependent dimension `axis` of result `result`.
inline Dim MakeDataDependentDim(const std::string& prefix, size_t result, int axis) {
  return Dim::Symbol(fmt::format("{}_{}_{}", prefix, result, axis), 0);
}

}  // namespace catamount::op
