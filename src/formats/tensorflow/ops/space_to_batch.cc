// SpaceToBatchND and BatchToSpaceND, which move the offsets within spatial blocks into the batch
// and back. TensorFlow wraps them around a convolution to implement dilation.
#include <algorithm>

#include "base/check.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {
namespace {

/// Reads the block shape from input 1, and the paddings or crops from input 2.
BlockOperands ReadBlockOperands(NodeContext& node) {
  const Value x = node.GetInput(0);
  const Dims zeros(x.rank(), 0);
  BlockOperands operands{x, ToShape(node.GetInputDims(1)), {zeros, zeros}};
  const Dims paddings = node.GetInputDims(2);
  const size_t block_rank = operands.block_shape.size();
  Check(block_rank < zeros.size() && paddings.size() == 2 * block_rank &&
            std::ranges::all_of(
                operands.block_shape, [](int64_t block_size) { return block_size >= 1; }),
        "the block shape {} and {} padding values are invalid for {}",
        ToString(operands.block_shape), paddings.size(), ToString(x.type()));
  for (size_t i = 0; i < block_rank; ++i) {
    operands.pad.before[i + 1] = paddings[2 * i];
    operands.pad.after[i + 1] = paddings[2 * i + 1];
  }
  return operands;
}

/// [batch, rows, block, columns, block, rest...] to [block, block, batch, rows, columns, rest...].
op::Transpose MakeBlockFirstTranspose(int block_rank, int rank) {
  Axes others = MakeAxisRange(0, rank);
  std::erase_if(others,
                [&](int axis) { return axis > 0 && axis <= 2 * block_rank && axis % 2 == 0; });
  return op::Transpose::MoveAxesLast(others, rank);
}

/// Returns a Pad that adds `paddings` and then removes `crops`.
op::Pad SubtractPadding(op::Pad paddings, const op::Pad& crops) {
  for (size_t axis = 0; axis < paddings.before.size(); ++axis) {
    paddings.before[axis] = paddings.before[axis] - crops.before[axis];
    paddings.after[axis] = paddings.after[axis] - crops.after[axis];
  }
  return paddings;
}

/// Returns a dilated convolution, if `batch_to_space` inverts a SpaceToBatchND that precedes a
/// convolution without stride, dilation or padding.
std::optional<Value> TryBuildDilatedConv(Builder& b, const ImportState& state,
                                         const BlockOperands& batch_to_space) {
  const auto* conv = batch_to_space.x.As<op::Conv>();
  if (conv == nullptr || conv->window.size() != batch_to_space.block_shape.size())
    return std::nullopt;
  const auto found = state.space_to_batch_operands.find(batch_to_space.x.input(0));
  if (found == state.space_to_batch_operands.end() ||
      found->second.block_shape != batch_to_space.block_shape)
    return std::nullopt;
  op::Conv dilated = *conv;
  for (size_t i = 0; i < batch_to_space.block_shape.size(); ++i) {
    op::WindowAxis& axis = dilated.window[i];
    if (axis.stride != 1 || axis.dilation != 1 || axis.before != 0 || axis.after != 0) {
      return std::nullopt;
    }
    axis.dilation = batch_to_space.block_shape[i];
  }
  const Value padded =
      b.Add(SubtractPadding(found->second.pad, batch_to_space.pad), {found->second.x});
  b.set_name(batch_to_space.x.node().name());
  return b.Add(dilated, {padded, batch_to_space.x.input(1), batch_to_space.x.input(2)});
}

}  // namespace

Value SpaceToBatch(NodeContext& node, Builder& b) {
  const BlockOperands operands = ReadBlockOperands(node);
  const Value x = b.Add(operands.pad, {operands.x});
  const int block_rank = static_cast<int>(operands.block_shape.size());
  Dims split = x.dims();
  Dims dims = x.dims();
  for (int axis = block_rank; axis >= 1; --axis) {
    const int64_t block_size = operands.block_shape[axis - 1];
    dims[0] = dims[0] * block_size;
    split[axis] = dims[axis] = FloorDiv(dims[axis], block_size);
    split.insert(split.begin() + axis + 1, block_size);
  }
  const Value y = b.Reshape(
      b.Add(MakeBlockFirstTranspose(block_rank, x.rank() + block_rank), {b.Reshape(x, split)}),
      dims);
  node.state().space_to_batch_operands[y] = operands;
  return y;
}

Value BatchToSpace(NodeContext& node, Builder& b) {
  const BlockOperands operands = ReadBlockOperands(node);
  if (const auto conv = TryBuildDilatedConv(b, node.state(), operands)) return *conv;
  const Value x = operands.x;
  const int block_rank = static_cast<int>(operands.block_shape.size());
  Dims split = ToDims(operands.block_shape);
  Dims dims = x.dims();
  dims[0] = FloorDiv(dims[0], ComputeProduct(split));
  split.insert(split.end(), dims.begin(), dims.end());
  for (int i = 0; i < block_rank; ++i) dims[i + 1] = dims[i + 1] * operands.block_shape[i];
  const Value moved = b.Add(MakeBlockFirstTranspose(block_rank, x.rank() + block_rank).GetInverse(),
                            {b.Reshape(x, split)});
  const Dims zeros(x.rank(), 0);
  return b.Add(SubtractPadding({zeros, zeros}, operands.pad), {b.Reshape(moved, dims)});
}

}  // namespace catamount::tensorflow::lower
