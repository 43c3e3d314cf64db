#pragma once

#include "graph/type.h"

namespace catamount::op {

/// A graph input, identified by the node's name.
struct Input {
  static constexpr std::string_view kName = "input";
  TensorType type;

  static auto Fields(auto& self) { return std::tuple{Field{"type", self.type}}; }
  TensorType Infer() const { return type; }
};

}  // namespace catamount::op
