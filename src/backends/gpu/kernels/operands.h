// Puts the operands of a GEMM in the storage type and alignment that its kernel reads.
#pragma once

#include <optional>

#include "backends/gpu/planner.h"

namespace catamount::gpu {

/// The size of one cp.async copy. Tensor core operands' rows consist of whole, aligned chunks.
inline constexpr int64_t kChunkBytes = 16;

bool UsesTensorCores(StorageType storage, const Planner& planner);

/// `view` itself or, if the tensor cores cannot read it, a copy in `storage` with zero-padded rows.
View AlignOperand(const View& view, StorageType storage, Planner& planner);

/// The operands of a convolution or a dense layer as an implicit GEMM.
struct LayerOperands {
  View input;                       ///< [samples..., spatial..., groups, depth]
  View weights;                     ///< [groups, columns, taps * depth]
  std::optional<View> zero_points;  ///< [groups, depth]; only for an integer layer.
  op::Window window;                ///< Over `input`, whose pixels may have been merged.
};

/// `storage` is that of the weights. `window` is empty for a dense layer.
LayerOperands PrepareOperands(const Node& layer, const op::Window& window, int64_t groups,
                              StorageType storage, Planner& planner);

}  // namespace catamount::gpu
