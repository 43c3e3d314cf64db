#pragma once

#include "base/blob.h"
#include "graph/type.h"

namespace catamount::op {

/// A constant tensor, such as a layer's weights.
struct Constant {
  static constexpr std::string_view kName = "constant";
  TensorType type;
  Blob data{{}, nullptr};

  /// Shares the elements of `value`, which must not change afterwards.
  static Constant FromTensor(const Tensor& value);

  static auto Fields(auto& self) {
    return std::tuple{Field{"type", self.type}, Field{"data", self.data}};
  }
  TensorType Infer() const;
  void Reference(Tensor& y) const { y = Load(); }

  /// Returns the tensor. For a loaded artifact this reads and verifies it, so avoid it in planning.
  Tensor Load() const;
};

}  // namespace catamount::op
