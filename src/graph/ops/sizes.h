#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Symbolic dimensions as an int64 vector, for models that compute with their own shapes.
struct Sizes {
  static constexpr std::string_view kName = "sizes";
  Dims values;

  static auto Fields(auto& self) { return std::tuple{Field{"values", self.values}}; }
  TensorType Infer() const { return {DType::kInt64, {std::ssize(values)}}; }
  void Reference(Tensor& y) const { y = Tensor::Of(y.shape(), ToShape(values)); }
};

}  // namespace catamount::op
