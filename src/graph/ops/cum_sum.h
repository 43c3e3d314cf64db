#pragma once

#include "graph/type.h"

namespace catamount::op {

/// The inclusive prefix sum along `axis`. Integers wrap on overflow.
struct CumSum {
  static constexpr std::string_view kName = "running_sum";
  int axis = 0;

  static auto Fields(auto& self) { return std::tuple{Field{"axis", self.axis}}; }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
