#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Elementwise condition ? a : b. The operands have the same rank, and are broadcast.
struct Select {
  static constexpr std::string_view kName = "select";

  static auto Fields(auto&) { return std::tuple{}; }
  static TensorType Infer(const TensorType& condition, const TensorType& a, const TensorType& b);
  static void Reference(const Tensor& condition, const Tensor& a, const Tensor& b, Tensor& y);
};

}  // namespace catamount::op
