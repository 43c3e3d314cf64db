// Layers that change a tensor's shape or the order of its elements.
#pragma once

#include <cstdint>
#include <vector>

#include "graph/builder.h"

namespace catamount::layers {

/// One entry of `dims` may be -1, which is inferred from the element count.
Value Reshape(Builder& b, Value x, Dims dims);
/// Reshapes `x` to a matrix whose rows span the axes before `axis`.
Value Flatten(Builder& b, Value x, int axis);
/// Removes `signed_axes`, or all unit axes if that is empty.
Value Squeeze(Builder& b, Value x, const Dims& signed_axes);
/// Broadcasts the unit axes of `x` to `dims`, which has the same rank.
Value BroadcastToDims(Builder& b, Value x, const Dims& dims);
/// NumPy's tile.
Value Tile(Builder& b, Value x, const Dims& repeats);
/// Splits `axis` into consecutive parts, whose `lengths` must sum to its length.
std::vector<Value> Split(Builder& b, Value x, int axis, const Dims& lengths);

/// Whether the major part of a channel index is the position in the block (TensorFlow, MXNet) or
/// the depth (PyTorch's pixel shuffle).
enum class BlockOrder : uint8_t { kBlockMajor, kDepthMajor };
/// `x` is [batch, channels, height, width], and `size` is the side of a block.
Value DepthToSpace(Builder& b, Value x, int64_t size, BlockOrder order);
Value SpaceToDepth(Builder& b, Value x, int64_t size, BlockOrder order);

}  // namespace catamount::layers
