#pragma once

#include <algorithm>
#include <limits>

#include "graph/type.h"

namespace catamount::op {

/// Elementwise min(max(x, low), high) on floats; NaN propagates. The defaults are ReLU.
struct Clamp {
  static constexpr std::string_view kName = "clamp";
  float low = 0;
  float high = std::numeric_limits<float>::infinity();

  static auto Fields(auto& self) {
    return std::tuple{Field{"low", self.low}, Field{"high", self.high}};
  }
  static TensorType Infer(const TensorType& x) {
    CheckFloat(x);
    return x;
  }
  void Reference(const Tensor& x, Tensor& y) const {
    VisitFloatType(x.dtype(), [&]<class T> {
      std::ranges::transform(x.values<T>(), y.values<T>().begin(),
                             [&](T value) { return std::min<T>(std::max<T>(value, low), high); });
    });
  }
};

}  // namespace catamount::op
