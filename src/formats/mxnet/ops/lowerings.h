// The lowerings of MXNet's operators, grouped by source file.
#pragma once

#include "formats/mxnet/node_context.h"

namespace catamount::mxnet::lower {

// windows.cc
Value Convolution(NodeContext& node, Builder& b);
Value Deconvolution(NodeContext& node, Builder& b);
Value FullyConnected(NodeContext& node, Builder& b);
Value Pooling(NodeContext& node, Builder& b, bool counts_overhang);
Value QuantizedPooling(NodeContext& node, Builder& b);

// normalization.cc
struct BatchNormParams {
  int64_t axis;
  double epsilon;
  bool fix_gamma;  ///< Whether gamma is treated as 1, regardless of its stored value.
};
BatchNormParams ReadBatchNorm(Attributes& attributes);
Value BatchNorm(NodeContext& node, Builder& b);
Value BuildBatchNorm(NodeContext& node, Builder& b, const BatchNormParams& params);
Value InstanceNorm(NodeContext& node, Builder& b);
Value LayerNorm(NodeContext& node, Builder& b);
Value GroupNorm(NodeContext& node, Builder& b);
Value L2Normalization(NodeContext& node, Builder& b);
Value Lrn(NodeContext& node, Builder& b);
Value Softmax(NodeContext& node, Builder& b, bool log);
Value SoftmaxActivation(NodeContext& node, Builder& b);
Value SoftmaxOutput(NodeContext& node, Builder& b);

// elementwise.cc
Value Identity(NodeContext& node, Builder& b);
Value Dropout(NodeContext& node, Builder& b);
Value Loss(NodeContext& node, Builder& b);
Value LogisticOutput(NodeContext& node, Builder& b);
Value Cast(NodeContext& node, Builder& b);
Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind);
Value Activation(NodeContext& node, Builder& b);
Value LeakyRelu(NodeContext& node, Builder& b);
Value Relu(NodeContext& node, Builder& b);
Value Clip(NodeContext& node, Builder& b);
Value HardSigmoid(NodeContext& node, Builder& b);
Value RoundHalfAwayFromZero(NodeContext& node, Builder& b);
Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind);
/// Like Binary, with the operands swapped.
Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind);
Value NotEqual(NodeContext& node, Builder& b);
Value Where(NodeContext& node, Builder& b);

// layout.cc
Value Reshape(NodeContext& node, Builder& b);
Value ReshapeLike(NodeContext& node, Builder& b);
Value Flatten(NodeContext& node, Builder& b);
Value ExpandDims(NodeContext& node, Builder& b);
Value Squeeze(NodeContext& node, Builder& b);
Value Transpose(NodeContext& node, Builder& b);
Value SwapAxis(NodeContext& node, Builder& b);
Value Tile(NodeContext& node, Builder& b);
Value Repeat(NodeContext& node, Builder& b);
Value BroadcastTo(NodeContext& node, Builder& b);
Value BroadcastAxis(NodeContext& node, Builder& b);
Value BroadcastLike(NodeContext& node, Builder& b);
Value RearrangeBlocks(NodeContext& node, Builder& b, bool to_space);

// tensors.cc
Value FullLike(NodeContext& node, Builder& b, int value);
Value Full(NodeContext& node, Builder& b, int value);
Value Arange(NodeContext& node, Builder& b);
Value ArangeLike(NodeContext& node, Builder& b);

// indexing.cc
Value Concat(NodeContext& node, Builder& b);
Value Stack(NodeContext& node, Builder& b);
Value SliceChannel(NodeContext& node, Builder& b);
Value Slice(NodeContext& node, Builder& b);
Value SliceAxis(NodeContext& node, Builder& b);
Value SliceLike(NodeContext& node, Builder& b);
Value Crop(NodeContext& node, Builder& b);
Value Reverse(NodeContext& node, Builder& b);
Value Pad(NodeContext& node, Builder& b);
Value Take(NodeContext& node, Builder& b);
Value Embedding(NodeContext& node, Builder& b);
Value Pick(NodeContext& node, Builder& b);

// reductions.cc
Value Reduce(NodeContext& node, Builder& b, op::Reduce::Kind kind);
Value Norm(NodeContext& node, Builder& b);
Value ArgReduce(NodeContext& node, Builder& b, bool largest);
Value Topk(NodeContext& node, Builder& b);
Value Sort(NodeContext& node, Builder& b);
Value Argsort(NodeContext& node, Builder& b);
Value Dot(NodeContext& node, Builder& b);
Value BatchDot(NodeContext& node, Builder& b);

// resize.cc
Value UpSampling(NodeContext& node, Builder& b);
Value BilinearResize(NodeContext& node, Builder& b);
Value AdaptivePooling(NodeContext& node, Builder& b);

// detection.cc
Value BoxNms(NodeContext& node, Builder& b);
Value BoxDecode(NodeContext& node, Builder& b);
Value MultiBoxPrior(NodeContext& node, Builder& b);
Value MultiBoxDetection(NodeContext& node, Builder& b);

// quantization.cc
Value Quantize(NodeContext& node, Builder& b);
Value QuantizeV2(NodeContext& node, Builder& b);
Value Requantize(NodeContext& node, Builder& b);
Value Dequantize(NodeContext& node, Builder& b);
/// Applies `lower` to the quantized values themselves and rounds the result. The range is
/// unchanged.
Value OnQuantizedValues(NodeContext& node, Builder& b, Lowering lower);
Value QuantizedConcat(NodeContext& node, Builder& b);
Value QuantizedAdd(NodeContext& node, Builder& b);
Value QuantizedMul(NodeContext& node, Builder& b);
Value QuantizedBatchNorm(NodeContext& node, Builder& b);
Value QuantizedEmbedding(NodeContext& node, Builder& b);

// integer_layers.cc
Value QuantizedConv(NodeContext& node, Builder& b);
Value QuantizedFullyConnected(NodeContext& node, Builder& b);
Value FusedConv(NodeContext& node, Builder& b);
Value FusedFullyConnected(NodeContext& node, Builder& b);

}  // namespace catamount::mxnet::lower
