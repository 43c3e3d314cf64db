#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Selects slices along `axis` by int64 `indices`; a negative index counts from the end. The axes
/// of `indices` replace `axis` in the result.
struct Gather {
  static constexpr std::string_view kName = "gather";
  int axis = 0;

  static auto Fields(auto& self) { return std::tuple{Field{"axis", self.axis}}; }
  TensorType Infer(const TensorType& x, const TensorType& indices) const;
  void Reference(const Tensor& x, const Tensor& indices, Tensor& y) const;

  /// Returns the non-negative equivalent of `index`. Throws InputError if it is out of range.
  static int64_t NormalizeIndex(int64_t index, int64_t length);
};

}  // namespace catamount::op
