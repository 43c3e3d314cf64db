#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// Copies `x`, and then writes updates[i, j, k] to [i, indices[i, j, k], k], for `axis` 1, in
/// row-major order. A negative index counts from the end.
///
/// Along the other axes, `updates` is no longer than `x`. `indices` is broadcast to `updates`.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  /// The reduction that combines an update with the existing element.
  enum class Kind : uint8_t { kReplace, kAdd, kMul, kMin, kMax };
  int axis = 0;
  Kind kind = Kind::kReplace;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis}, Field{"kind", self.kind}};
  }
  TensorType Infer(const TensorType& x, const TensorType& indices, const TensorType& updates) const;
  void Reference(const Tensor& x, const Tensor& indices, const Tensor& updates, Tensor& y) const;
};

constexpr auto GetEnumNames(Scatter::Kind) {
  return MakeNames("replace", "add", "mul", "min", "max");
}

}  // namespace catamount::op
