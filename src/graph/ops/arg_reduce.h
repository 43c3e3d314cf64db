#pragma once

#include "graph/type.h"

namespace catamount::op {

/// ArgMax or ArgMin: the int64 index of the extreme element along `axis`, which keeps length 1.
struct ArgReduce {
  static constexpr std::string_view kName = "arg_reduce";
  int axis = 0;
  bool largest = true;
  bool select_last_index = false;  ///< Whether ties select the last index.

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis}, Field{"largest", self.largest},
                      Field{"last_tie", self.select_last_index}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
