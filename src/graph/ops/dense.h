#pragma once

#include "graph/ops/precision.h"
#include "graph/type.h"

namespace catamount::op {

/// A fully connected layer over the last axis. Its weights have the same layout as Conv's, so that
/// rewrite rules can handle both.
///
///     x        [..., inputs]
///     weights  [outputs, inputs]
///     bias     [outputs]
struct Dense {
  static constexpr std::string_view kName = "dense";
  Precision precision = Precision::kFloat32;

  static auto Fields(auto& self) { return std::tuple{Field{"precision", self.precision}}; }
  static TensorType Infer(const TensorType& x, const TensorType& weights, const TensorType& bias);
  static void Reference(const Tensor& x, const Tensor& weights, const Tensor& bias, Tensor& y);
};

}  // namespace catamount::op
