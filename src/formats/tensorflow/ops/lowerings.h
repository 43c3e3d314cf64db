// The lowerings of TensorFlow's operators, grouped by source file. operators.cc has the table.
#pragma once

#include "formats/tensorflow/node_context.h"

namespace catamount::tensorflow::lower {

// arithmetic.cc
Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind);
Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind);
Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind);
Value SquaredDifference(NodeContext& node, Builder& b);
Value DivNoNan(NodeContext& node, Builder& b);
Value FloorMod(NodeContext& node, Builder& b);
Value FloorDivide(NodeContext& node, Builder& b);
Value NotEqual(NodeContext& node, Builder& b);
Value Select(NodeContext& node, Builder& b);
Value SelectV2(NodeContext& node, Builder& b);
Value Cast(NodeContext& node, Builder& b);
Value ClipByValue(NodeContext& node, Builder& b);
Value Relu(NodeContext& node, Builder& b);
Value Relu6(NodeContext& node, Builder& b);
Value Elu(NodeContext& node, Builder& b);
Value Selu(NodeContext& node, Builder& b);
Value LeakyRelu(NodeContext& node, Builder& b);
Value Softmax(NodeContext& node, Builder& b, bool log);
Value MatMul(NodeContext& node, Builder& b);
Value Einsum(NodeContext& node, Builder& b);

// indexing.cc
Value Slice(NodeContext& node, Builder& b);
Value StridedSlice(NodeContext& node, Builder& b);
Value Reverse(NodeContext& node, Builder& b);
Value Split(NodeContext& node, Builder& b);
Value SplitV(NodeContext& node, Builder& b);
Value Unpack(NodeContext& node, Builder& b);
Value Pack(NodeContext& node, Builder& b);
Value Concat(NodeContext& node, Builder& b, bool axis_comes_first);
Value Gather(NodeContext& node, Builder& b);
Value Pad(NodeContext& node, Builder& b);
Value MirrorPad(NodeContext& node, Builder& b);

// layout.cc
Value Reshape(NodeContext& node, Builder& b);
Value Squeeze(NodeContext& node, Builder& b);
Value ExpandDims(NodeContext& node, Builder& b);
Value Transpose(NodeContext& node, Builder& b);
Value Tile(NodeContext& node, Builder& b);
Value BroadcastTo(NodeContext& node, Builder& b);
Value RearrangeBlocks(NodeContext& node, Builder& b, bool to_space);

// normalization.cc
Value BiasAdd(NodeContext& node, Builder& b);
Value FusedBatchNorm(NodeContext& node, Builder& b);
Value Lrn(NodeContext& node, Builder& b);

// reductions.cc
Value Reduce(NodeContext& node, Builder& b, op::Reduce::Kind kind);
Value ArgReduce(NodeContext& node, Builder& b, bool largest);
Value TopK(NodeContext& node, Builder& b);

// resize.cc
Value Resize(NodeContext& node, Builder& b, op::Resize::Filter filter);

// space_to_batch.cc
Value SpaceToBatch(NodeContext& node, Builder& b);
Value BatchToSpace(NodeContext& node, Builder& b);

// tensors.cc
Value Const(NodeContext& node, Builder& b);
Value Variable(NodeContext& node, Builder& b);
Value Identity(NodeContext& node, Builder& b);
Value Fill(NodeContext& node, Builder& b);
Value FillLike(NodeContext& node, Builder& b, int number);
Value Range(NodeContext& node, Builder& b);
Value Shapes(NodeContext& node, Builder& b);
Value Size(NodeContext& node, Builder& b);
Value Rank(NodeContext& node, Builder& b);

// windows.cc
Value Conv(NodeContext& node, Builder& b, bool depthwise);
Value ConvTranspose(NodeContext& node, Builder& b);
Value Pool(NodeContext& node, Builder& b, op::Pool::Kind kind);

}  // namespace catamount::tensorflow::lower
