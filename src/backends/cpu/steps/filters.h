// Weight packing for direct convolution.
#pragma once

#include "backends/cpu/steps/conv.h"
#include "backends/cpu/steps/gemm.h"

namespace catamount::cpu {

/// The packed RHS of each group, followed by a padding segment for each group. That segment holds
/// what the convolution reads outside the image: zeros, or the zero points.
class PackedFilters {
 public:
  /// Each group of `shape` is `merged_groups` of the layer's. A segment has `depth` input elements.
  PackedFilters(const ConvShape& shape, int64_t merged_groups, int64_t depth, const Gemm& gemm,
                const FusionRegion& region, Planner& planner);

  const float* GetRhs(const Frame& frame, int64_t group) const {
    return frame.GetPointer(buffer_, group * rhs_size_);
  }
  const std::byte* GetPadding(const Frame& frame, int64_t group) const {
    return frame.GetPointer<std::byte>(buffer_, 4 * (groups_ * rhs_size_ + group * padding_size_));
  }

 private:
  int64_t groups_;
  int64_t rhs_size_;  ///< In 32-bit words, as is `padding_size_`.
  int64_t padding_size_;
  BufferId buffer_;
};

}  // namespace catamount::cpu
