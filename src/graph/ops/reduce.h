#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// Reduces over `axes`, which keep length 1. kMax and kMin ignore NaN.
struct Reduce {
  static constexpr std::string_view kName = "reduce";
  enum class Kind : uint8_t { kSum, kMean, kMax, kMin, kProduct };
  Kind kind = Kind::kSum;
  Axes axes;  ///< In ascending order.

  static auto Fields(auto& self) {
    return std::tuple{Field{"kind", self.kind}, Field{"axes", self.axes}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

constexpr auto GetEnumNames(Reduce::Kind) {
  return MakeNames("sum", "mean", "max", "min", "product");
}

}  // namespace catamount::op
