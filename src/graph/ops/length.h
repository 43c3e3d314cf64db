#pragma once

#include <string>

#include "base/check.h"
#include "graph/type.h"

namespace catamount::op {

/// Binds `symbol` to a non-negative int64 scalar. The result is an empty bool[symbol, 0] tensor,
/// whose only purpose is to define the symbol.
struct Length {
  static constexpr std::string_view kName = "length";
  std::string symbol;

  static auto Fields(auto& self) { return std::tuple{Field{"symbol", self.symbol}}; }
  TensorType Infer(const TensorType& x) const {
    CheckType(x, DType::kInt64, 0);
    return {DType::kBool, {Dim::Symbol(symbol, 0), 0}};
  }
  static void Reference(const Tensor& x, Tensor& y) {
    const int64_t length = x.values<int64_t>()[0];
    Check<InputError>(length >= 0, "a size is {}, but must not be negative", length);
    y = Tensor(DType::kBool, {length, 0});
  }
};

}  // namespace catamount::op
