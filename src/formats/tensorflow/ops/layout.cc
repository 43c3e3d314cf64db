// Operators that change a tensor's shape or the order of its elements.
#include "formats/layers/layout.h"

#include "formats/lowering.h"
#include "formats/tensorflow/ops/data_format.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {

Value Reshape(NodeContext& node, Builder& b) {
  return layers::Reshape(b, node.GetInput(0), node.GetInputDims(1));
}

Value Squeeze(NodeContext& node, Builder& b) {
  return layers::Squeeze(b, node.GetInput(0), ToDims(node.GetInts("squeeze_dims")));
}

Value ExpandDims(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return InsertAxis(b, x, ResolveAxis(node.GetInputInt(1), x.rank() + 1));
}

Value Transpose(NodeContext& node, Builder& b) {
  return b.Transpose(node.GetInput(0), ResolveAxes(node.GetInputDims(1), node.GetInput(0).rank()));
}

Value Tile(NodeContext& node, Builder& b) {
  return layers::Tile(b, node.GetInput(0), node.GetInputDims(1));
}

Value BroadcastTo(NodeContext& node, Builder& b) {
  const Dims dims = node.GetInputDims(1);
  return layers::BroadcastToDims(b, b.ExpandToRank(node.GetInput(0), static_cast<int>(dims.size())),
                                 dims);
}

Value RearrangeBlocks(NodeContext& node, Builder& b, bool to_space) {
  const DataFormat format(node);
  const auto move = to_space ? layers::DepthToSpace : layers::SpaceToDepth;
  const Value x = b.ToChannelsFirst(format.ToChannelsLast(b, node.GetInput(0)));
  const Value y = move(b, x, node.GetInt("block_size", 0), layers::BlockOrder::kBlockMajor);
  return format.FromChannelsLast(b, b.ToChannelsLast(y));
}

}  // namespace catamount::tensorflow::lower
