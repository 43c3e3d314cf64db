#include "compiler/quantize/rewrite.h"

#include <algorithm>
#include <functional>
#include <set>

#include "graph/builder.h"
#include "graph/values.h"

namespace catamount::quantize {
namespace {

bool IsUniform(const std::vector<float>& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

bool IsAddition(const Node& node) { return Is(node.result(), op::Binary::Kind::kAdd); }

/// Whether a layer can store `value` directly as integers, without a float intermediate.
bool CanFuseQuantize(Value value) {
  if (PreservesChannels(value.node())) {
    return std::ranges::all_of(value.node().inputs(), CanFuseQuantize);
  }
  const auto is_layer = [](Value part) { return IsConvOrDense(part.node()); };
  if (value.As<op::Clamp>() != nullptr) value = value.input(0);
  return IsAddition(value.node()) ? std::ranges::any_of(value.node().inputs(), is_layer)
                                  : is_layer(value);
}

/// Copies every node in float, and also quantized where int8 layers need that. Unused nodes
/// are removed at the end.
class GraphQuantizer {
 public:
  GraphQuantizer(const QuantizationAnalysis& analysis, const Precisions& precisions,
                 const Int8Config& int8)
      : source_(analysis.graph), int8_(int8) {
    for (size_t i = 0; i < precisions.size(); ++i) {
      const Node& layer = *analysis.layers[i].node;
      precisions_[&layer] = precisions[i];
      if (precisions[i] == LayerPrecision::kInt8) RequireIntegers(layer.input(0));
    }
  }

  Graph Run(std::span<const Value> taps) {
    for (const Node* input : source_.inputs()) {
      floats_[input->result()] = builder_.Input(input->name(), input->types()[0]);
    }
    for (const Node& node : source_.nodes()) {
      if (node.As<op::Output>() != nullptr) continue;
      builder_.set_name(node.name());
      if (node.As<op::Input>() == nullptr) CopyNode(node);
      for (int i = 0; i < std::ssize(node.types()); ++i) {
        if (required_.contains(node.result(i))) AddIntegers(node.result(i));
      }
    }
    for (size_t i = 0; i < taps.size(); ++i) {
      builder_.Output(std::to_string(i), floats_.at(taps[i]));
    }
    if (taps.empty()) {
      for (const Node* output : source_.outputs()) {
        builder_.Output(output->name(), floats_.at(output->input(0)));
      }
    }
    graph_.RemoveUnused();
    return std::move(graph_);
  }

 private:
  void RequireIntegers(Value value) {
    if (!required_.insert(value).second || !PreservesChannels(value.node())) return;
    for (const Value part : value.node().inputs()) RequireIntegers(part);
  }

  bool HasPrecision(const Node& node, LayerPrecision precision) const {
    const auto found = precisions_.find(&node);
    return found != precisions_.end() && found->second == precision;
  }

  /// Whether all users of `value` accept it quantized, as residual additions and means do.
  bool UsersAcceptQuantized(Value value) const {
    return std::ranges::all_of(value.node().users(), [this](const Node* user) {
      if (PreservesChannels(*user)) {
        return required_.contains(user->result()) && UsersAcceptQuantized(user->result());
      }
      return HasPrecision(*user, LayerPrecision::kInt8) || IsAddition(*user) ||
             HoldsAny<op::Reduce, op::Pool>(user->op());
    });
  }

  /// Adds Quantize or Dequantize.
  Value AddConversion(Op op, Value x, const QuantizationParams& params) {
    const auto parameter = [&](std::vector<float> values) {
      if (IsUniform(values)) values.resize(1);
      Shape shape(x.rank(), 1);
      shape.back() = std::ssize(values);
      return builder_.Constant(Tensor::Of(shape, values));
    };
    return builder_.Add(std::move(op),
                        {x, parameter(params.scales), parameter(params.zero_points)});
  }

  /// Each consumer gets its own Dequantize, which a back end can fuse into it.
  Value ReadFloats(Value value) {
    if (!required_.contains(value) || !CanFuseQuantize(value) || !UsersAcceptQuantized(value)) {
      return floats_.at(value);
    }
    return AddConversion(op::Dequantize{}, integers_.at(value), int8_.GetParams(value));
  }

  void AddIntegers(Value value) {
    const Node& node = value.node();
    if (PreservesChannels(node)) {
      std::vector<Value> parts;
      for (const Value part : node.inputs()) parts.push_back(integers_.at(part));
      integers_[value] = builder_.Add(node.op(), std::move(parts));
      return;
    }
    const QuantizationParams& params = int8_.point_params.at(value);
    // Transposing an image to channels-last is cheaper in uint8 than in float32.
    const bool transposes_integers =
        Is<op::Transpose>(value) && IsUniform(params.scales) && IsUniform(params.zero_points);
    const Value quantized =
        AddConversion(op::Quantize{.reduce_range = params.reduce_range},
                      floats_.at(transposes_integers ? node.input(0) : value), params);
    integers_[value] = transposes_integers ? builder_.Add(node.op(), {quantized}) : quantized;
  }

  Value AddIntegerLayer(const Node& layer) {
    std::vector<Value> operands = {integers_.at(layer.input(0))};
    for (const op::Constant& constant : int8_.operands.at(&layer)) {
      operands.push_back(builder_.Add(constant));
    }
    const auto* conv = layer.As<op::Conv>();
    return builder_.Add(
        conv == nullptr ? Op(op::IntegerDense{}) : op::IntegerConv{conv->window, conv->groups},
        std::move(operands));
  }

  void CopyNode(const Node& node) {
    if (HasPrecision(node, LayerPrecision::kInt8)) {
      floats_[node.result()] = AddIntegerLayer(node);
      return;
    }
    Op op = node.op();
    if (HasPrecision(node, LayerPrecision::kHalf)) {
      std::visit(
          [](auto& layer) {
            if constexpr (requires { layer.precision; }) layer.precision = op::Precision::kHalf;
          },
          op);
    }
    std::vector<Value> operands;
    for (const Value input : node.inputs()) operands.push_back(ReadFloats(input));
    const Node& copy = builder_.AddNode(std::move(op), std::move(operands));
    for (int i = 0; i < std::ssize(node.types()); ++i) floats_[node.result(i)] = copy.result(i);
  }

  const Graph& source_;
  const Int8Config& int8_;
  std::map<const Node*, LayerPrecision> precisions_;
  std::set<Value> required_;  ///< The values whose quantized copy is needed.

  Graph graph_;
  Builder builder_{graph_};
  std::map<Value, Value> floats_;
  std::map<Value, Value> integers_;
};

}  // namespace

QuantizationParams Int8Config::GetParams(Value value) const {
  QuantizationParams concatenated;
  for (const Value point : GetQuantizationPoints(value)) {
    const QuantizationParams& params = point_params.at(point);
    std::ranges::copy(params.scales, std::back_inserter(concatenated.scales));
    std::ranges::copy(params.zero_points, std::back_inserter(concatenated.zero_points));
  }
  return concatenated;
}

Graph RewriteGraph(const QuantizationAnalysis& analysis, const Precisions& precisions,
                   const Int8Config& int8, std::span<const Value> taps) {
  return GraphQuantizer(analysis, precisions, int8).Run(taps);
}

}  // namespace catamount::quantize
