#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Converts each element, as Tensor::ConvertedTo does.
struct Cast {
  static constexpr std::string_view kName = "cast";
  DType to = DType::kFloat32;

  static auto Fields(auto& self) { return std::tuple{Field{"to", self.to}}; }
  TensorType Infer(const TensorType& x) const { return {to, x.dims}; }
  void Reference(const Tensor& x, Tensor& y) const { y = x.ConvertedTo(to); }
};

}  // namespace catamount::op
