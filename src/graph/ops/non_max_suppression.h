#pragma once

#include "graph/type.h"

namespace catamount::op {

/// Greedy non-maximum suppression (NMS). It returns a mask, so its shape is not data-dependent.
///
///     boxes       float32 [..., n, 4], by descending score, as min x, min y, max x, max y
///     classes     float32 [..., n]
///     candidates  bool [..., n]
///     result      bool [..., n]
///
/// A candidate is kept unless its intersection over union (IoU) with a kept box of the same class
/// exceeds `threshold`. A box with zero area overlaps nothing.
struct NonMaxSuppression {
  static constexpr std::string_view kName = "suppress";
  float threshold = 0.5F;
  /// The maximum number of kept boxes per row. A negative number means no limit.
  int64_t limit = -1;

  static auto Fields(auto& self) {
    return std::tuple{Field{"threshold", self.threshold}, Field{"limit", self.limit}};
  }
  static TensorType Infer(const TensorType& boxes, const TensorType& classes,
                          const TensorType& candidates);
  void Reference(const Tensor& boxes, const Tensor& classes, const Tensor& candidates,
                 Tensor& y) const;
};

}  // namespace catamount::op
