#pragma once

#include <functional>
#include <type_traits>
#include <vector>

namespace catamount {

/// Calls `function` on each element of `range`, in order, and returns the results.
template <class Range, class Function>
auto MapToVector(Range&& range, const Function& function) {
  std::vector<std::decay_t<decltype(std::invoke(function, *range.begin()))>> results;
  results.reserve(range.size());
  for (auto&& element : range) results.push_back(std::invoke(function, element));
  return results;
}

}  // namespace catamount
