#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Local response normalization over the last axis: x / (bias + alpha / size * sum(x^2))^beta. The
/// sum for channel c runs from c - (size - 1) / 2 to c + size / 2.
struct Lrn {
  static constexpr std::string_view kName = "lrn";
  int64_t size = 5;
  float alpha = 1e-4F;
  float beta = 0.75F;
  float bias = 1;

  static auto Fields(auto& self) {
    return std::tuple{Field{"size", self.size}, Field{"alpha", self.alpha},
                      Field{"beta", self.beta}, Field{"bias", self.bias}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
