// The lowering of each operator, grouped by source file.
#pragma once

#include "formats/layers/layout.h"
#include "formats/onnx/node_context.h"

namespace catamount::onnx::lower {

// arithmetic.cc
Value Unary(NodeContext& node, Builder& b, op::Unary::Kind kind);
/// Combines any number of inputs from left to right.
Value Binary(NodeContext& node, Builder& b, op::Binary::Kind kind);
/// A comparison with its operands swapped.
Value SwappedBinary(NodeContext& node, Builder& b, op::Binary::Kind kind);
Value Tan(NodeContext& node, Builder& b);
Value Pow(NodeContext& node, Builder& b);
Value Mod(NodeContext& node, Builder& b);
Value Mean(NodeContext& node, Builder& b);
Value Xor(NodeContext& node, Builder& b);
Value IsNaN(NodeContext& node, Builder& b);
Value IsInf(NodeContext& node, Builder& b);
Value Where(NodeContext& node, Builder& b);
Value Cast(NodeContext& node, Builder& b);
Value CastLike(NodeContext& node, Builder& b);

// activations.cc
Value Relu(NodeContext& node, Builder& b);
Value Clip(NodeContext& node, Builder& b);
Value LeakyRelu(NodeContext& node, Builder& b);
Value PRelu(NodeContext& node, Builder& b);
Value HardSigmoid(NodeContext& node, Builder& b);
Value Elu(NodeContext& node, Builder& b);
Value Celu(NodeContext& node, Builder& b);
Value Selu(NodeContext& node, Builder& b);
Value Gelu(NodeContext& node, Builder& b);
Value Swish(NodeContext& node, Builder& b);
Value ThresholdedRelu(NodeContext& node, Builder& b);
/// `activation` of the first input, times the second.
Value Gated(NodeContext& node, Builder& b, Lowering activation);

// tensors.cc
Value GetShapeTensor(NodeContext& node, Builder& b);
Value Constant(NodeContext& node, Builder& b);
Value ConstantOfShape(NodeContext& node, Builder& b);
Value Range(NodeContext& node, Builder& b);
Value Identity(NodeContext& node, Builder& b);
Value Dropout(NodeContext& node, Builder& b);
Value Size(NodeContext& node, Builder& b);
Value NonZero(NodeContext& node, Builder& b);
Value Trilu(NodeContext& node, Builder& b);
Value EyeLike(NodeContext& node, Builder& b);
Value OneHot(NodeContext& node, Builder& b);

// layout.cc
Value Reshape(NodeContext& node, Builder& b);
Value Flatten(NodeContext& node, Builder& b);
Value Squeeze(NodeContext& node, Builder& b);
Value Unsqueeze(NodeContext& node, Builder& b);
Value Transpose(NodeContext& node, Builder& b);
Value Expand(NodeContext& node, Builder& b);
Value Tile(NodeContext& node, Builder& b);
Value MoveBlocks(NodeContext& node, Builder& b, decltype(&layers::DepthToSpace) layer);

// indexing.cc
Value Slice(NodeContext& node, Builder& b);
Value Split(NodeContext& node, Builder& b);
Value Concat(NodeContext& node, Builder& b);
Value Gather(NodeContext& node, Builder& b);
Value Pad(NodeContext& node, Builder& b);
Value CenterCropPad(NodeContext& node, Builder& b);
Value ReverseSequence(NodeContext& node, Builder& b);

// selection.cc
Value TopK(NodeContext& node, Builder& b);
Value GatherElements(NodeContext& node, Builder& b);
Value GatherND(NodeContext& node, Builder& b);
Value ScatterElements(NodeContext& node, Builder& b);
Value ScatterND(NodeContext& node, Builder& b);
Value Compress(NodeContext& node, Builder& b);
Value NonMaxSuppression(NodeContext& node, Builder& b);

// windows.cc
Value Conv(NodeContext& node, Builder& b);
Value ConvTranspose(NodeContext& node, Builder& b);
Value MaxPool(NodeContext& node, Builder& b);
Value AveragePool(NodeContext& node, Builder& b);
Value LpPool(NodeContext& node, Builder& b);
Value GlobalLpPool(NodeContext& node, Builder& b);
Value MaxUnpool(NodeContext& node, Builder& b);
Value Col2Im(NodeContext& node, Builder& b);
Value DeformConv(NodeContext& node, Builder& b);

// matmul.cc
Value MatMul(NodeContext& node, Builder& b);
Value Gemm(NodeContext& node, Builder& b);
Value Einsum(NodeContext& node, Builder& b);

// attention.cc
Value Attention(NodeContext& node, Builder& b);
Value RotaryEmbedding(NodeContext& node, Builder& b);

// recurrent.cc
Value Rnn(NodeContext& node, Builder& b);
Value Gru(NodeContext& node, Builder& b);
Value Lstm(NodeContext& node, Builder& b);

// sampling.cc
Value GridSample(NodeContext& node, Builder& b);
Value AffineGrid(NodeContext& node, Builder& b);
Value RoiAlign(NodeContext& node, Builder& b);

// reductions.cc
Value Reduce(NodeContext& node, Builder& b, op::Reduce::Kind kind);
Value GlobalPool(NodeContext& node, Builder& b, op::Reduce::Kind kind);
Value ArgReduce(NodeContext& node, Builder& b, bool largest);
Value ReduceL1(NodeContext& node, Builder& b);
Value ReduceL2(NodeContext& node, Builder& b);
Value ReduceSumSquare(NodeContext& node, Builder& b);
Value ReduceLogSum(NodeContext& node, Builder& b);
Value ReduceLogSumExp(NodeContext& node, Builder& b);
Value Hardmax(NodeContext& node, Builder& b);
Value CumSum(NodeContext& node, Builder& b);

// normalization.cc
Value Softmax(NodeContext& node, Builder& b, bool log);
/// Softmax as `opset` defines it.
Value BuildSoftmax(Builder& b, Value x, int64_t signed_axis, int64_t opset, bool log);
Value Lrn(NodeContext& node, Builder& b);
Value BatchNormalization(NodeContext& node, Builder& b);
Value InstanceNormalization(NodeContext& node, Builder& b);
Value GroupNormalization(NodeContext& node, Builder& b);
Value LayerNormalization(NodeContext& node, Builder& b);
Value RMSNormalization(NodeContext& node, Builder& b);
Value LpNormalization(NodeContext& node, Builder& b);
Value MeanVarianceNormalization(NodeContext& node, Builder& b);

// resize.cc
Value Resize(NodeContext& node, Builder& b);
Value Upsample(NodeContext& node, Builder& b);

// quantization.cc
/// Returns input `i` as float32, using ConstantFolder::float_equivalents if it has an entry.
Value GetInputAsFloat(NodeContext& node, Builder& b, size_t i);
Value QuantizeLinear(NodeContext& node, Builder& b);
Value DequantizeLinear(NodeContext& node, Builder& b);
/// Applies `lower`. An 8-bit input 0 is converted to float32, and the result is rounded back.
Value InFloat32(NodeContext& node, Builder& b, Lowering lower);
/// These wrap the float operator `lower` in Dequantize and Quantize.
Value QLinearUnary(NodeContext& node, Builder& b, Lowering lower);
Value QLinearBinary(NodeContext& node, Builder& b, Lowering lower);
Value QLinearPool(NodeContext& node, Builder& b, Lowering lower);
Value QLinearSoftmax(NodeContext& node, Builder& b);
Value QLinearWhere(NodeContext& node, Builder& b);
Value QLinearConcat(NodeContext& node, Builder& b);
Value QLinearConv(NodeContext& node, Builder& b);
Value QLinearMatMul(NodeContext& node, Builder& b);
Value QGemm(NodeContext& node, Builder& b);
Value DynamicQuantizeLinear(NodeContext& node, Builder& b);
Value DynamicQuantizeMatMul(NodeContext& node, Builder& b);
Value MatMulIntegerToFloat(NodeContext& node, Builder& b);

// integer_accumulation.cc
/// ConvInteger, or else MatMulInteger.
Value IntegerLayer(NodeContext& node, Builder& b, bool is_conv);

}  // namespace catamount::onnx::lower
