#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Selects the `count` indices start, start + step, ... along `axis`. All must be in range; `step`
/// may be negative.
struct Slice {
  static constexpr std::string_view kName = "slice";
  int axis = 0;
  Dim start;
  Dim count;
  int64_t step = 1;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis}, Field{"start", self.start},
                      Field{"count", self.count}, Field{"step", self.step}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;
};

}  // namespace catamount::op
