#include "formats/onnx/operators.h"

#include "formats/elementwise_lowerings.h"
#include "formats/layers/activations.h"
#include "formats/layers/arithmetic.h"
#include "formats/onnx/ops/lowerings.h"
#include "formats/source.h"
#include "formats/with.h"
#include "graph/custom_operators.h"

namespace catamount::onnx {
namespace {

using Unary = op::Unary::Kind;
using Binary = op::Binary::Kind;
using Reduce = op::Reduce::Kind;

const std::map<std::string_view, Lowering>& GetLoweringTable() {
  static const std::map<std::string_view, Lowering> kTable = {
      {"Abs", ApplyToInput<layers::Abs>},
      {"Add", With<lower::Binary, Binary::kAdd>},
      {"AffineGrid", lower::AffineGrid},
      {"And", With<lower::Binary, Binary::kMin>},
      {"ArgMax", With<lower::ArgReduce, true>},
      {"ArgMin", With<lower::ArgReduce, false>},
      {"Attention", lower::Attention},
      {"AveragePool", lower::AveragePool},
      {"BatchNormalization", lower::BatchNormalization},
      {"Cast", lower::Cast},
      {"CastLike", lower::CastLike},
      {"Ceil", With<lower::Unary, Unary::kCeil>},
      {"Celu", lower::Celu},
      {"CenterCropPad", lower::CenterCropPad},
      {"Clip", lower::Clip},
      {"Col2Im", lower::Col2Im},
      {"Compress", lower::Compress},
      {"Concat", lower::Concat},
      {"Constant", lower::Constant},
      {"ConstantOfShape", lower::ConstantOfShape},
      {"Conv", lower::Conv},
      {"ConvInteger", With<lower::IntegerLayer, /*is_conv=*/true>},
      {"ConvTranspose", lower::ConvTranspose},
      {"Cos", With<lower::Unary, Unary::kCos>},
      {"CumSum", lower::CumSum},
      {"DeformConv", lower::DeformConv},
      {"DepthToSpace", With<lower::MoveBlocks, layers::DepthToSpace>},
      {"DequantizeLinear", lower::DequantizeLinear},
      {"Div", With<lower::Binary, Binary::kDiv>},
      {"Dropout", lower::Dropout},
      {"DynamicQuantizeLinear", lower::DynamicQuantizeLinear},
      {"Einsum", lower::Einsum},
      {"Elu", lower::Elu},
      {"Equal", With<lower::Binary, Binary::kEqual>},
      {"Erf", With<lower::Unary, Unary::kErf>},
      {"Exp", With<lower::Unary, Unary::kExp>},
      {"Expand", lower::Expand},
      {"EyeLike", lower::EyeLike},
      {"Flatten", lower::Flatten},
      {"Floor", With<lower::Unary, Unary::kFloor>},
      {"GRU", lower::Gru},
      {"Gather", lower::Gather},
      {"GatherElements", lower::GatherElements},
      {"GatherND", lower::GatherND},
      {"GeGLU", With<lower::Gated, lower::Gelu>},
      {"Gelu", lower::Gelu},
      {"Gemm", lower::Gemm},
      {"GlobalAveragePool", With<lower::GlobalPool, Reduce::kMean>},
      {"GlobalLpPool", lower::GlobalLpPool},
      {"GlobalMaxPool", With<lower::GlobalPool, Reduce::kMax>},
      {"Greater", With<lower::SwappedBinary, Binary::kLess>},
      {"GreaterOrEqual", With<lower::SwappedBinary, Binary::kLessEqual>},
      {"GridSample", lower::GridSample},
      {"GroupNormalization", lower::GroupNormalization},
      {"HardSigmoid", lower::HardSigmoid},
      {"HardSwish", With<lower::Unary, Unary::kHardSwish>},
      {"Hardmax", lower::Hardmax},
      {"Identity", lower::Identity},
      {"InstanceNormalization", lower::InstanceNormalization},
      {"IsInf", lower::IsInf},
      {"IsNaN", lower::IsNaN},
      {"LRN", lower::Lrn},
      {"LSTM", lower::Lstm},
      {"LayerNormalization", lower::LayerNormalization},
      {"LeakyRelu", lower::LeakyRelu},
      {"Less", With<lower::Binary, Binary::kLess>},
      {"LessOrEqual", With<lower::Binary, Binary::kLessEqual>},
      {"Log", With<lower::Unary, Unary::kLog>},
      {"LogSoftmax", With<lower::Softmax, true>},
      {"LpNormalization", lower::LpNormalization},
      {"LpPool", lower::LpPool},
      {"MatMul", lower::MatMul},
      {"MatMulInteger", With<lower::IntegerLayer, /*is_conv=*/false>},
      {"Max", With<lower::Binary, Binary::kMax>},
      {"MaxPool", With<lower::InFloat32, lower::MaxPool>},
      {"MaxUnpool", lower::MaxUnpool},
      {"Mean", lower::Mean},
      {"MeanVarianceNormalization", lower::MeanVarianceNormalization},
      {"Min", With<lower::Binary, Binary::kMin>},
      {"Mish", ApplyToInput<layers::Mish>},
      {"Mod", lower::Mod},
      {"Mul", With<lower::Binary, Binary::kMul>},
      {"Neg", LowerNegative},
      {"NonMaxSuppression", lower::NonMaxSuppression},
      {"NonZero", lower::NonZero},
      {"Not", ApplyToInput<layers::Not>},
      {"OneHot", lower::OneHot},
      {"Or", With<lower::Binary, Binary::kMax>},
      {"PRelu", lower::PRelu},
      {"Pad", With<lower::InFloat32, lower::Pad>},
      {"Pow", lower::Pow},
      {"QLinearConv", lower::QLinearConv},
      {"QLinearMatMul", lower::QLinearMatMul},
      {"QuantizeLinear", lower::QuantizeLinear},
      {"RMSNormalization", lower::RMSNormalization},
      {"RNN", lower::Rnn},
      {"Range", lower::Range},
      {"Reciprocal", LowerReciprocal},
      {"ReduceL1", lower::ReduceL1},
      {"ReduceL2", lower::ReduceL2},
      {"ReduceLogSum", lower::ReduceLogSum},
      {"ReduceLogSumExp", lower::ReduceLogSumExp},
      {"ReduceMax", With<lower::Reduce, Reduce::kMax>},
      {"ReduceMean", With<lower::Reduce, Reduce::kMean>},
      {"ReduceMin", With<lower::Reduce, Reduce::kMin>},
      {"ReduceProd", With<lower::Reduce, Reduce::kProduct>},
      {"ReduceSum", With<lower::Reduce, Reduce::kSum>},
      {"ReduceSumSquare", lower::ReduceSumSquare},
      {"Relu", lower::Relu},
      {"Reshape", lower::Reshape},
      {"Resize", With<lower::InFloat32, lower::Resize>},
      {"ReverseSequence", lower::ReverseSequence},
      {"RoiAlign", lower::RoiAlign},
      {"RotaryEmbedding", lower::RotaryEmbedding},
      {"Round", With<lower::Unary, Unary::kRound>},
      {"Scatter", lower::ScatterElements},
      {"ScatterElements", lower::ScatterElements},
      {"ScatterND", lower::ScatterND},
      {"Selu", lower::Selu},
      {"Shape", lower::GetShapeTensor},
      {"Sigmoid", With<lower::Unary, Unary::kSigmoid>},
      {"Sign", ApplyToInput<layers::Sign>},
      {"Sin", With<lower::Unary, Unary::kSin>},
      {"Size", lower::Size},
      {"Slice", lower::Slice},
      {"Softmax", With<lower::Softmax, false>},
      {"Softplus", With<lower::Unary, Unary::kSoftplus>},
      {"Softsign", ApplyToInput<layers::Softsign>},
      {"SpaceToDepth", With<lower::MoveBlocks, layers::SpaceToDepth>},
      {"Split", lower::Split},
      {"Sqrt", With<lower::Unary, Unary::kSqrt>},
      {"Squeeze", lower::Squeeze},
      {"Sub", With<lower::Binary, Binary::kSub>},
      {"Sum", With<lower::Binary, Binary::kAdd>},
      {"SwiGLU", With<lower::Gated, lower::Swish>},
      {"Swish", lower::Swish},
      {"Tan", lower::Tan},
      {"Tanh", With<lower::Unary, Unary::kTanh>},
      {"ThresholdedRelu", lower::ThresholdedRelu},
      {"Tile", lower::Tile},
      {"TopK", lower::TopK},
      {"Transpose", lower::Transpose},
      {"Trilu", lower::Trilu},
      {"Unsqueeze", lower::Unsqueeze},
      {"Upsample", lower::Upsample},
      {"Where", lower::Where},
      {"Xor", lower::Xor},
      {"com.microsoft.DequantizeLinear", lower::DequantizeLinear},
      {"com.microsoft.DynamicQuantizeMatMul", lower::DynamicQuantizeMatMul},
      {"com.microsoft.MatMulIntegerToFloat", lower::MatMulIntegerToFloat},
      {"com.microsoft.QGemm", lower::QGemm},
      {"com.microsoft.QLinearAdd", With<lower::QLinearBinary, With<lower::Binary, Binary::kAdd>>},
      {"com.microsoft.QLinearAveragePool", With<lower::QLinearPool, lower::AveragePool>},
      {"com.microsoft.QLinearConcat", lower::QLinearConcat},
      {"com.microsoft.QLinearConv", lower::QLinearConv},
      {"com.microsoft.QLinearGlobalAveragePool",
       With<lower::QLinearPool, With<lower::GlobalPool, Reduce::kMean>>},
      {"com.microsoft.QLinearLeakyRelu", With<lower::QLinearUnary, lower::LeakyRelu>},
      {"com.microsoft.QLinearMul", With<lower::QLinearBinary, With<lower::Binary, Binary::kMul>>},
      {"com.microsoft.QLinearSigmoid",
       With<lower::QLinearUnary, With<lower::Unary, Unary::kSigmoid>>},
      {"com.microsoft.QLinearSoftmax", lower::QLinearSoftmax},
      {"com.microsoft.QLinearWhere", lower::QLinearWhere},
      {"com.microsoft.QuantizeLinear", lower::QuantizeLinear},
  };
  return kTable;
}

}  // namespace

bool IsSupported(const Model& model, const std::string& op) {
  return op == "If" || op == "Loop" || GetLoweringTable().contains(op) ||
         model.functions.contains(op);
}

Lowering GetLowering(std::string_view op) { return GetLoweringTable().at(op); }

void CheckSupported(const Model& model, const Operations& needed, Operations all,
                    const Operators& operators) {
  const auto is_supported = [&](const Operation* next) {
    return IsSupported(model, next->op) || FindOperator(operators, next->op, true) != nullptr;
  };
  if (std::ranges::all_of(needed, is_supported)) return;

  std::set<const Body*> seen;
  const auto enter = [&](const Body& body) {
    if (!seen.insert(&body).second) return;
    for (const Operation& operation : body.operations) all.push_back(&operation);
  };
  std::map<std::string, int> counts;
  while (!all.empty()) {
    const Operation& operation = *all.back();
    all.pop_back();
    if (!is_supported(&operation)) ++counts[operation.op];
    if (model.functions.contains(operation.op)) enter(model.functions.at(operation.op).body);
    for (const Body* body : GetBodies(operation)) enter(*body);
  }
  FailUnsupported(counts);
}

}  // namespace catamount::onnx
