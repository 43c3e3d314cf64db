#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Axis i of the result is axis order[i] of the operand.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  Axes order;

  static auto Fields(auto& self) { return std::tuple{Field{"order", self.order}}; }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;

  /// Permutes a vector that has one element per operand axis.
  template <class T>
  std::vector<T> Apply(const std::vector<T>& per_axis) const {
    std::vector<T> permuted;
    permuted.reserve(order.size());
    for (const int axis : order) permuted.push_back(per_axis[axis]);
    return permuted;
  }

  /// Returns the inverse permutation.
  Transpose GetInverse() const;

  /// Returns the permutation of `rank` axes that moves `axes` last and keeps the others in order.
  static Transpose MoveAxesLast(const Axes& axes, int rank);
};

}  // namespace catamount::op
