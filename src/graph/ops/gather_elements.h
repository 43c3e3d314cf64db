#pragma once

#include "graph/type.h"

namespace catamount::op {

/// y[i, j, k] = x[i, indices[i, j, k], k], for `axis` 1. A negative index counts from the end. The
/// operands have the same rank, and are broadcast along the other axes.
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  int axis = 0;

  static auto Fields(auto& self) { return std::tuple{Field{"axis", self.axis}}; }
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Reference(const Tensor& x, const Tensor& indices, Tensor& y) const;
};

}  // namespace catamount::op
