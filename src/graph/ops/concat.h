#pragma once

#include <span>

#include "graph/type.h"

namespace catamount::op {

/// Concatenates its operands along `axis`.
struct Concat {
  static constexpr std::string_view kName = "concat";
  int axis = 0;

  static auto Fields(auto& self) { return std::tuple{Field{"axis", self.axis}}; }
  TensorType Infer(std::span<const TensorType> operands) const;
  void Reference(std::span<const Tensor> operands, Tensor& y) const;
};

}  // namespace catamount::op
