// The table of MXNet's operators.
#include <algorithm>
#include <vector>

#include "formats/elementwise_lowerings.h"
#include "formats/layers/activations.h"
#include "formats/mxnet/ops/lowerings.h"
#include "formats/with.h"

namespace catamount::mxnet {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;
using Reduce = op::Reduce::Kind;

/// MXNet registers one computation under many names: aliases, and scalar and broadcast variants.
struct OperatorRow {
  std::vector<std::string_view> names;
  Lowering lowering;
};

}  // namespace

Lowering FindLowering(std::string_view op) {
  static const std::vector<OperatorRow> kTable = {
      {{"Activation"}, lower::Activation},
      {{"BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm", "_contrib_SyncBatchNorm"}, lower::BatchNorm},
      {{"BlockGrad", "_copy", "identity", "make_loss", "stop_gradient"}, lower::Identity},
      {{"Cast", "amp_cast"}, lower::Cast},
      {{"Concat", "_npi_concatenate"}, lower::Concat},
      {{"Convolution", "Convolution_v1"}, lower::Convolution},
      {{"Crop"}, lower::Crop},
      {{"Deconvolution"}, lower::Deconvolution},
      {{"Dropout"}, lower::Dropout},
      {{"ElementWiseSum", "add_n"}, LowerAddN<NodeContext>},
      {{"Embedding"}, lower::Embedding},
      {{"Flatten"}, lower::Flatten},
      {{"FullyConnected"}, lower::FullyConnected},
      {{"GroupNorm"}, lower::GroupNorm},
      {{"InstanceNorm"}, lower::InstanceNorm},
      {{"L2Normalization"}, lower::L2Normalization},
      {{"LRN"}, lower::Lrn},
      {{"LayerNorm"}, lower::LayerNorm},
      {{"LeakyReLU"}, lower::LeakyRelu},
      {{"LinearRegressionOutput", "MAERegressionOutput", "MakeLoss", "SVMOutput"}, lower::Loss},
      {{"LogisticRegressionOutput"}, lower::LogisticOutput},
      {{"Pad"}, lower::Pad},
      {{"Pooling", "Pooling_v1"}, With<lower::Pooling, false>},
      {{"Reshape"}, lower::Reshape},
      {{"SliceChannel"}, lower::SliceChannel},
      {{"Softmax", "SoftmaxOutput"}, lower::SoftmaxOutput},
      {{"SoftmaxActivation"}, lower::SoftmaxActivation},
      {{"SwapAxis"}, lower::SwapAxis},
      {{"UpSampling"}, lower::UpSampling},
      {{"_Div", "_DivScalar", "_div", "_div_scalar", "_npi_true_divide", "_npi_true_divide_scalar",
        "broadcast_div", "elemwise_div"},
       With<lower::Binary, Binary::kDiv>},
      {{"_Maximum", "_MaximumScalar", "_maximum", "_maximum_scalar", "broadcast_maximum"},
       With<lower::Binary, Binary::kMax>},
      {{"_Minimum", "_MinimumScalar", "_minimum", "_minimum_scalar", "broadcast_minimum"},
       With<lower::Binary, Binary::kMin>},
      {{"_Minus", "_MinusScalar", "_minus", "_minus_scalar", "_npi_subtract",
        "_npi_subtract_scalar", "broadcast_minus", "broadcast_sub", "elemwise_sub"},
       With<lower::Binary, Binary::kSub>},
      {{"_Mul", "_MulScalar", "_mul", "_mul_scalar", "_npi_multiply", "_npi_multiply_scalar",
        "broadcast_mul", "elemwise_mul"},
       With<lower::Binary, Binary::kMul>},
      {{"_Plus", "_PlusScalar", "_npi_add", "_npi_add_scalar", "_plus", "_plus_scalar",
        "broadcast_add", "broadcast_plus", "elemwise_add"},
       With<lower::Binary, Binary::kAdd>},
      {{"_Power", "_PowerScalar", "_power", "_power_scalar", "broadcast_power"},
       With<lower::Binary, Binary::kPow>},
      {{"_RDivScalar", "_rdiv_scalar"}, With<lower::SwappedBinary, Binary::kDiv>},
      {{"_RMinusScalar", "_rminus_scalar"}, With<lower::SwappedBinary, Binary::kSub>},
      {{"_arange"}, lower::Arange},
      {{"_contrib_AdaptiveAvgPooling2D"}, lower::AdaptivePooling},
      {{"_contrib_BilinearResize2D"}, lower::BilinearResize},
      {{"_contrib_MultiBoxDetection"}, lower::MultiBoxDetection},
      {{"_contrib_MultiBoxPrior"}, lower::MultiBoxPrior},
      {{"_contrib_arange_like"}, lower::ArangeLike},
      {{"_contrib_box_decode"}, lower::BoxDecode},
      {{"_contrib_box_nms"}, lower::BoxNms},
      {{"_contrib_dequantize"}, lower::Dequantize},
      {{"_contrib_quantize"}, lower::Quantize},
      {{"_contrib_quantize_v2"}, lower::QuantizeV2},
      {{"_contrib_quantized_act"}, With<lower::OnQuantizedValues, lower::Activation>},
      {{"_contrib_quantized_batch_norm"}, lower::QuantizedBatchNorm},
      {{"_contrib_quantized_concat"}, lower::QuantizedConcat},
      {{"_contrib_quantized_conv"}, lower::QuantizedConv},
      {{"_contrib_quantized_elemwise_add"}, lower::QuantizedAdd},
      {{"_contrib_quantized_elemwise_mul"}, lower::QuantizedMul},
      {{"_contrib_quantized_embedding"}, lower::QuantizedEmbedding},
      {{"_contrib_quantized_flatten"}, With<lower::OnQuantizedValues, lower::Flatten>},
      {{"_contrib_quantized_fully_connected"}, lower::QuantizedFullyConnected},
      {{"_contrib_quantized_pooling"}, lower::QuantizedPooling},
      {{"_contrib_requantize"}, lower::Requantize},
      {{"_equal", "_equal_scalar", "broadcast_equal"}, With<lower::Binary, Binary::kEqual>},
      {{"_full", "_zeros"}, With<lower::Full, 0>},
      {{"_greater", "_greater_scalar", "broadcast_greater"},
       With<lower::SwappedBinary, Binary::kLess>},
      {{"_greater_equal", "_greater_equal_scalar", "broadcast_greater_equal"},
       With<lower::SwappedBinary, Binary::kLessEqual>},
      {{"_lesser", "_lesser_scalar", "broadcast_lesser"}, With<lower::Binary, Binary::kLess>},
      {{"_lesser_equal", "_lesser_equal_scalar", "broadcast_lesser_equal"},
       With<lower::Binary, Binary::kLessEqual>},
      {{"_mod", "_mod_scalar", "broadcast_mod"}, With<lower::Binary, Binary::kMod>},
      {{"_not_equal", "_not_equal_scalar", "broadcast_not_equal"}, lower::NotEqual},
      {{"_np_transpose", "_npi_transpose", "transpose"}, lower::Transpose},
      {{"_ones"}, With<lower::Full, 1>},
      {{"_rpower_scalar"}, With<lower::SwappedBinary, Binary::kPow>},
      {{"_sg_mkldnn_conv"}, lower::FusedConv},
      {{"_sg_mkldnn_fully_connected"}, lower::FusedFullyConnected},
      {{"abs"}, With<lower::Unary, Unary::kAbs>},
      {{"argmax"}, With<lower::ArgReduce, true>},
      {{"argmin"}, With<lower::ArgReduce, false>},
      {{"argsort"}, lower::Argsort},
      {{"batch_dot"}, lower::BatchDot},
      {{"broadcast_axis"}, lower::BroadcastAxis},
      {{"broadcast_like"}, lower::BroadcastLike},
      {{"broadcast_to"}, lower::BroadcastTo},
      {{"ceil"}, With<lower::Unary, Unary::kCeil>},
      {{"clip"}, lower::Clip},
      {{"cos"}, With<lower::Unary, Unary::kCos>},
      {{"depth_to_space"}, With<lower::RearrangeBlocks, true>},
      {{"dot"}, lower::Dot},
      {{"erf"}, With<lower::Unary, Unary::kErf>},
      {{"exp"}, With<lower::Unary, Unary::kExp>},
      {{"expand_dims"}, lower::ExpandDims},
      {{"floor"}, With<lower::Unary, Unary::kFloor>},
      {{"hard_sigmoid"}, lower::HardSigmoid},
      {{"log"}, With<lower::Unary, Unary::kLog>},
      {{"log_softmax"}, With<lower::Softmax, true>},
      {{"max"}, With<lower::Reduce, Reduce::kMax>},
      {{"mean"}, With<lower::Reduce, Reduce::kMean>},
      {{"min"}, With<lower::Reduce, Reduce::kMin>},
      {{"negative"}, LowerNegative<NodeContext>},
      {{"norm"}, lower::Norm},
      {{"ones_like"}, With<lower::FullLike, 1>},
      {{"pick"}, lower::Pick},
      {{"prod"}, With<lower::Reduce, Reduce::kProduct>},
      {{"reciprocal"}, LowerReciprocal<NodeContext>},
      {{"relu"}, lower::Relu},
      {{"repeat"}, lower::Repeat},
      {{"reshape_like"}, lower::ReshapeLike},
      {{"reverse"}, lower::Reverse},
      {{"round"}, lower::RoundHalfAwayFromZero},
      {{"rsqrt"}, LowerRsqrt<NodeContext>},
      {{"sigmoid"}, With<lower::Unary, Unary::kSigmoid>},
      {{"sign"}, ApplyToInput<layers::Sign, NodeContext>},
      {{"sin"}, With<lower::Unary, Unary::kSin>},
      {{"slice"}, lower::Slice},
      {{"slice_axis"}, lower::SliceAxis},
      {{"slice_like"}, lower::SliceLike},
      {{"softmax"}, With<lower::Softmax, false>},
      {{"softsign"}, ApplyToInput<layers::Softsign, NodeContext>},
      {{"sort"}, lower::Sort},
      {{"space_to_depth"}, With<lower::RearrangeBlocks, false>},
      {{"sqrt"}, With<lower::Unary, Unary::kSqrt>},
      {{"square"}, LowerSquare<NodeContext>},
      {{"squeeze"}, lower::Squeeze},
      {{"stack"}, lower::Stack},
      {{"sum"}, With<lower::Reduce, Reduce::kSum>},
      {{"take"}, lower::Take},
      {{"tanh"}, With<lower::Unary, Unary::kTanh>},
      {{"tile"}, lower::Tile},
      {{"topk"}, lower::Topk},
      {{"where"}, lower::Where},
      {{"zeros_like"}, With<lower::FullLike, 0>},
  };
  for (const auto& [names, lowering] : kTable) {
    if (std::ranges::count(names, op) > 0) return lowering;
  }
  return nullptr;
}

Value LowerLayer(NodeContext& node, Builder& builder) {
  const Lowering lower = FindLowering(node.layer().op);
  Check(lower != nullptr, "the operator {} is not supported", node.layer().op);
  const Value output = lower(node, builder);
  node.CheckAllAttributesRead();
  return output;
}

}  // namespace catamount::mxnet
