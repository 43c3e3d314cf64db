#pragma once

#include <numeric>

#include "graph/type.h"

namespace catamount::op {

/// The int64 vector 0, 1, ..., length - 1.
struct Iota {
  static constexpr std::string_view kName = "iota";
  Dim length;

  static auto Fields(auto& self) { return std::tuple{Field{"length", self.length}}; }
  TensorType Infer() const { return {DType::kInt64, {length}}; }
  static void Reference(Tensor& y) {
    const auto values = y.values<int64_t>();
    std::iota(values.begin(), values.end(), int64_t{0});
  }
};

}  // namespace catamount::op
