#pragma once

#include "graph/reference_loops.h"
#include "graph/type.h"

namespace catamount::op {

/// Broadcasts axes of length 1 to `dims`, which has the operand's rank.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  Dims dims;

  static auto Fields(auto& self) { return std::tuple{Field{"dims", self.dims}}; }
  TensorType Infer(const TensorType& x) const { return {x.dtype, BroadcastDims(x.dims, dims)}; }
  static void Reference(const Tensor& x, Tensor& y) {
    GatherStrided(x, 0, GetBroadcastStrides(x.shape()), y);
  }
};

}  // namespace catamount::op
