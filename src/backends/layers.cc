#include "backends/layers.h"

#include <algorithm>
#include <cctype>

namespace catamount {
namespace {

std::string NormalizeKind(std::string_view kind) {
  std::string normalized;
  for (const unsigned char character : kind) {
    if (character != '_') normalized += static_cast<char>(std::tolower(character));
  }
  return normalized;
}

}  // namespace

bool IsLayer(const Node& node) { return !HoldsAny<op::Input, op::Output, op::Constant>(node.op()); }

std::optional<LayerPrecision> GetLayerPrecision(const Node& node) {
  const auto from_attribute = [](op::Precision precision) {
    return precision == op::Precision::kHalf ? LayerPrecision::kHalf : LayerPrecision::kFloat32;
  };
  if (const auto* conv = node.As<op::Conv>()) return from_attribute(conv->precision);
  if (const auto* dense = node.As<op::Dense>()) return from_attribute(dense->precision);
  if (HoldsAny<op::IntegerConv, op::IntegerDense>(node.op())) return LayerPrecision::kInt8;
  return std::nullopt;
}

op::Conv GetConvAttributes(const Node& node) {
  if (const auto* conv = node.As<op::IntegerConv>()) return {conv->window, conv->groups};
  return node.As<op::Conv>() != nullptr ? *node.As<op::Conv>() : op::Conv{{}, 1};
}

bool IsPointwiseWindow(const op::Window& window) {
  return std::ranges::all_of(window, [](const op::WindowAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
  });
}

Tensor ComputeZeroPointCorrections(const Tensor& weights, const Tensor& zero_points, int64_t groups,
                                   int offset) {
  const int64_t outputs = weights.shape().front();
  const int64_t channels = weights.shape().back();
  const int64_t taps = weights.size() / outputs / channels;
  const int8_t* weight = weights.values<int8_t>().data();
  Tensor corrections(DType::kInt32, {outputs});
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t group = output / (outputs / groups);
    const auto zeros = zero_points.values<uint8_t>().subspan(group * channels, channels);
    int32_t sum = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      for (const uint8_t zero : zeros) sum += (offset - zero) * *weight++;
    }
    corrections.values<int32_t>()[output] = sum;
  }
  return corrections;
}

bool MatchesLayerName(const Node& node, std::string_view name) {
  const std::string normalized = NormalizeKind(name);
  const bool is_integer = GetLayerPrecision(node) == LayerPrecision::kInt8;
  return name == node.name() ||
         (is_integer && "integer" + normalized == NormalizeKind(GetLayerKind(node))) ||
         normalized == NormalizeKind(GetName(node.op())) ||
         normalized == NormalizeKind(GetLayerKind(node));
}

std::string_view GetLayerKind(const Node& node) {
  if (const auto* unary = node.As<op::Unary>()) return GetName(unary->kind);
  if (const auto* binary = node.As<op::Binary>()) return GetName(binary->kind);
  return GetName(node.op());
}

std::set<std::string> GetNodeSymbols(const Node& node) {
  std::set<std::string> names;
  const auto collect = [&](const TensorType& type) {
    for (const Dim& dim : type.dims) dim.CollectSymbols(names);
  };
  CollectSymbols(node.op(), names);
  for (const Value input : node.inputs()) collect(input.type());
  std::ranges::for_each(node.types(), collect);
  return names;
}

bool HasConstantParameters(const Node& node) {
  return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                     [](Value input) { return Is<op::Constant>(input); });
}

bool HasEmptyOperand(const Node& node) {
  return node.As<op::Concat>() == nullptr && std::ranges::any_of(node.inputs(), IsEmpty);
}

}  // namespace catamount
