#pragma once

#include "graph/type.h"

namespace catamount::op {

/// (x - mean) / sqrt(variance + epsilon), with statistics over `axes`. Followed by a scale and a
/// shift, this is layer, instance, group or training-mode batch normalization.
struct Normalize {
  static constexpr std::string_view kName = "normalize";
  Axes axes;  ///< In ascending order.
  float epsilon = 1e-5F;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axes", self.axes}, Field{"epsilon", self.epsilon}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
