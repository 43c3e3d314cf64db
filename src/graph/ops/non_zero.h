#pragma once

#include <string>

#include "graph/type.h"

namespace catamount::op {

/// The indices of the elements that are not zero, as int64 [rank, count], in row-major order.
struct NonZero {
  static constexpr std::string_view kName = "non_zero";
  std::string count;  ///< The new symbol that this node defines.

  static auto Fields(auto& self) { return std::tuple{Field{"count", self.count}}; }
  TensorType Infer(const TensorType& x) const {
    return {DType::kInt64, {x.rank(), Dim::Symbol(count, 0)}};
  }
  static void Reference(const Tensor& x, Tensor& y);
};

}  // namespace catamount::op
