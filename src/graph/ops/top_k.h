#pragma once

#include "graph/type.h"

namespace catamount::op {

/// The `count` largest or smallest elements along `axis`, sorted, and their int64 indices. Ties are
/// ordered by index, and NaN is larger than any number.
struct TopK {
  static constexpr std::string_view kName = "top_k";
  int axis = 0;
  Dim count;
  bool largest = true;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis}, Field{"count", self.count},
                      Field{"largest", self.largest}};
  }
  std::vector<TensorType> Infer(const TensorType& x) const;
  void Reference(const Tensor& x, std::vector<Tensor>& results) const;
};

}  // namespace catamount::op
