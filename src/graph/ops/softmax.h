#pragma once

#include "graph/type.h"

namespace catamount::op {

/// exp(x) / sum(exp(x)) along one axis, or its logarithm.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  int axis = 0;
  bool log = false;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis}, Field{"log", self.log}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
