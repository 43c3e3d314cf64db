#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Batched matrix multiplication of [..., m, k] by [..., k, n]. The operands have the same rank,
/// and are broadcast along the batch axes.
struct MatMul {
  static constexpr std::string_view kName = "matmul";

  static auto Fields(auto&) { return std::tuple{}; }
  static TensorType Infer(const TensorType& a, const TensorType& b);
  static void Reference(const Tensor& a, const Tensor& b, Tensor& y);
};

}  // namespace catamount::op
