#pragma once

#include <span>

#include "graph/ops/precision.h"
#include "graph/type.h"

namespace catamount::op {

/// softmax(scale * queries * transpose(keys) + bias) * values.
///
///     queries  [..., t, d]
///     keys     [..., s, d]
///     values   [..., s, e]
///     bias     [..., t, s]; optional, and is broadcast along axes of length 1
struct Attention {
  static constexpr std::string_view kName = "attention";
  float scale = 1;
  Precision precision = Precision::kFloat32;

  static auto Fields(auto& self) {
    return std::tuple{Field{"scale", self.scale}, Field{"precision", self.precision}};
  }
  static TensorType Infer(std::span<const TensorType> operands);
  void Reference(std::span<const Tensor> operands, Tensor& y) const;
};

}  // namespace catamount::op
