#include "graph/rounding_analysis.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>

#include "graph/values.h"

namespace catamount {
namespace {

/// Limits each search through a value's producers, which keeps the analysis linear.
constexpr int kMaxProducerDepth = 32;

/// Weights of this many bits, as fixed-point numbers, leave 12 of float32's 24 for data and sums.
constexpr int kShortWeightBits = 12;

/// The largest offset that is folded out of a hidden tensor, whose standard deviation is taken to
/// be at least 1. In half precision it costs about as much accuracy as bfloat16 does.
constexpr float kMaxActivationOffset = 8;
/// The largest offset for an image input, whose mean is at most the largest 8-bit value.
constexpr float kMaxImageOffset = 255;
/// A larger gain suggests a normalization of data whose standard deviation is 1 / gain.
constexpr double kMaxNeutralGain = 2;

/// Follows first operands for as long as `should_skip` accepts the value.
Value SkipProducers(Value value, bool (*should_skip)(Value)) {
  for (int depth = 0; depth < kMaxProducerDepth && should_skip(value); ++depth)
    value = value.input(0);
  return value;
}

Value SkipViews(Value value) {
  return SkipProducers(value, Is<op::Reshape, op::Transpose, op::Slice, op::Broadcast>);
}

/// Whether all `weights` are integers of kShortWeightBits bits times one power of two.
bool AreShortWeights(std::span<const float> weights) {
  constexpr int kDigits = std::numeric_limits<float>::digits;
  int highest_bit = std::numeric_limits<int16_t>::min();
  int lowest_bit = std::numeric_limits<int16_t>::max();
  for (const float weight : weights) {
    if (weight == 0) continue;
    if (!std::isfinite(weight)) return false;
    int exponent = 0;
    const float fraction = std::frexp(std::abs(weight), &exponent);
    const auto significand = static_cast<uint32_t>(std::ldexp(fraction, kDigits));
    highest_bit = std::max(highest_bit, exponent);
    lowest_bit = std::min(lowest_bit, exponent - kDigits + std::countr_zero(significand));
    if (highest_bit - lowest_bit > kShortWeightBits) return false;
  }
  return true;
}

bool IsRounding(Value value) {
  using enum op::Unary::Kind;
  return Is(value, kFloor) || Is(value, kCeil) || Is(value, kRound) ||
         Is(value, op::Binary::Kind::kMod) || Is<op::RoundFloat>(value);
}

/// Whether `node` is discontinuous in an operand, or is opaque and so may be.
bool IsDiscontinuous(const Node& node) {
  const Value result = node.result();
  if (Is<op::Quantize, op::Length>(result)) return false;
  return IsRounding(result) || Is<op::RoiAlign, op::If, op::Loop, op::Custom>(result) ||
         std::ranges::any_of(node.types(),
                             [](const TensorType& type) { return type.dtype != DType::kFloat32; });
}

/// Whether some elements of `value` may be exact even though its operands are approximate.
bool MayProduceExactElements(Value value) {
  return IsDiscontinuous(value.node()) || Is(value, op::Binary::Kind::kMin) ||
         Is(value, op::Binary::Kind::kMax) ||
         Is<op::Clamp, op::Select, op::Pad, op::Scatter, op::Dequantize>(value);
}

bool IsImageInput(Value input) {
  const auto is_channel_count = [](const Dim& dim) { return dim.is_number() && dim.number() <= 4; };
  return input.rank() == 4 &&
         (is_channel_count(input.dims()[1]) || is_channel_count(input.dims()[3]));
}

/// Whether `x` only moves, clamps, averages or scales the elements of its first operand.
bool PreservesData(Value x) {
  if (Is(x, op::Binary::Kind::kMul) || Is(x, op::Binary::Kind::kDiv))
    return Is<op::Constant>(x.input(1));
  return Is<op::Reshape, op::Transpose, op::Slice, op::Broadcast, op::Gather, op::Concat, op::Pad,
            op::Cast, op::RoundFloat, op::Clamp, op::Resize, op::Pool, op::Reduce>(x);
}

}  // namespace

RoundingAnalysis::RoundingAnalysis(const Graph& graph, Scope scope) : scope_(scope) {
  Update(graph.nodes().begin(), graph.nodes().end());
}

void RoundingAnalysis::Update(Graph::Position begin, Graph::Position end) {
  const std::ranges::subrange nodes(begin, end);
  for (const Node& node : nodes) {
    // A new node may have the address of a removed one.
    approximate_.erase(&node);
    sensitive_.erase(&node);
    if (IsApproximate(node)) approximate_.insert(&node);
  }
  const auto requires_exact = [this](const Node* user) { return RequiresExactOperands(*user); };
  for (const Node& node : nodes | std::views::reverse) {
    if (!approximate_.contains(&node) && std::ranges::any_of(node.users(), requires_exact)) {
      sensitive_.insert(&node);
    }
  }
}

bool RoundingAnalysis::IsInexactLayer(const Node& node) const {
  const Value result = node.result();
  if (Is<op::IntegerConv, op::IntegerDense, op::Attention>(result)) return true;
  if (!Is<op::Conv, op::ConvTranspose, op::Dense, op::MatMul>(result)) return false;
  if (scope_ == Scope::kSegment) return !Is<op::MatMul>(result) && !IsExactLayer(node);
  const Value weights = SkipViews(node.input(1));
  return Is<op::Dequantize>(weights) ||
         (Is<op::Constant>(weights) && weights.dtype() == DType::kFloat32 &&
          !AreShortWeights(LoadConstant(weights).values<float>()));
}

bool RoundingAnalysis::IsApproximate(const Node& node) const {
  if (node.inputs().empty() || node.As<op::Output>() != nullptr) return false;
  const Value result = node.result();
  if (Is<op::Quantize>(result) || IsInexactLayer(node)) return true;
  if (MayProduceExactElements(result)) return false;
  const auto is_approximate = [this](Value operand) {
    return approximate_.contains(&operand.node());
  };
  if (Is<op::Concat>(result)) return std::ranges::all_of(node.inputs(), is_approximate);
  // A computed factor may be a mask, which leaves exact zeros.
  const auto may_mask = [&](Value operand) {
    return !is_approximate(operand) && !Is<op::Constant>(SkipViews(operand));
  };
  if (Is(result, op::Binary::Kind::kMul) && std::ranges::any_of(node.inputs(), may_mask)) {
    return false;
  }
  return std::ranges::any_of(node.inputs(), is_approximate);
}

bool RoundingAnalysis::RequiresExactOperands(const Node& node) const {
  if (node.As<op::Output>() != nullptr) return scope_ != Scope::kModel;
  return sensitive_.contains(&node) || IsDiscontinuous(node);
}

bool IsExactLayer(const Node& node) {
  const auto* conv = node.As<op::Conv>();
  const auto* dense = node.As<op::Dense>();
  return (conv != nullptr && conv->precision == op::Precision::kExact) ||
         (dense != nullptr && dense->precision == op::Precision::kExact);
}

bool HasCancellationRisk(Value x, Value offset, double gain) {
  const Value source = SkipProducers(x, PreservesData);
  // Their outputs are within a few standard deviations of zero.
  if (Is<op::Normalize>(source) || Is(source, op::Unary::Kind::kSigmoid)) return false;
  float limit = kMaxActivationOffset;
  if (Is<op::Input>(source)) limit = IsImageInput(source) ? kMaxImageOffset : 0;
  const float magnitude = GetMaxMagnitude(offset);
  return magnitude > limit ||
         (gain > kMaxNeutralGain && magnitude * gain > kMaxActivationOffset * kMaxNeutralGain);
}

float GetMaxMagnitude(Value constant) {
  const Tensor elements = LoadConstant(constant);
  float magnitude = 0;
  for (const float element : elements.values<float>()) {
    magnitude = std::max(magnitude, std::abs(element));
  }
  return magnitude;
}

}  // namespace catamount
