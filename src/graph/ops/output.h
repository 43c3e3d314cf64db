#pragma once

#include "graph/type.h"

namespace catamount::op {

/// A graph output, identified by the node's name. It has one operand and no result.
struct Output {
  static constexpr std::string_view kName = "output";

  static auto Fields(auto&) { return std::tuple{}; }
  static std::vector<TensorType> Infer(const TensorType& /*x*/) { return {}; }
};

}  // namespace catamount::op
