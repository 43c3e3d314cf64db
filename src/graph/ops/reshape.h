#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Changes the shape without changing the row-major order of the elements.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Dims dims;

  static auto Fields(auto& self) { return std::tuple{Field{"dims", self.dims}}; }
  TensorType Infer(const TensorType& x) const {
    UnifyDims(ComputeProduct(x.dims), ComputeProduct(dims), "element counts");
    return {x.dtype, dims};
  }
  static void Reference(const Tensor& x, Tensor& y) { y = x.Reshaped(y.shape()); }
};

}  // namespace catamount::op
