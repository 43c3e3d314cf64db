#include "formats/mxnet/network.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/integer.h"
#include "formats/flat_source.h"
#include "formats/mxnet/node_context.h"
#include "formats/unique_names.h"

namespace catamount::mxnet {
namespace {

/// MXNet's initializers infer a variable's role from the suffix of its name.
bool IsParameter(const Layer& layer) {
  constexpr auto kSuffixes = std::to_array<std::string_view>(
      {"weight", "bias", "gamma", "beta", "moving_mean", "moving_var", "running_mean",
       "running_var", "_quantize", "_quantize_min", "_quantize_max"});
  const auto has_suffix = [&](std::string_view end) { return layer.name.ends_with(end); };
  return layer.is_variable() &&
         (layer.attributes.contains("__init__") || std::ranges::any_of(kSuffixes, has_suffix));
}

/// Whether `op` is a supported loss layer, of which inference uses only the first input.
bool TakesLabel(std::string_view op) {
  return (op.ends_with("Output") || op == "Softmax") && FindLowering(op) != nullptr;
}

/// Names each layer's consumed outputs. Variables with the same name are the same tensor.
std::vector<TensorNames> NameOutputs(const Symbol& symbol) {
  UniqueNames unique_names;  // Gluon repeats names.
  std::vector<TensorNames> names;
  for (const Layer& layer : symbol.layers) {
    names.push_back({layer.name});
    if (layer.is_variable()) unique_names.Allocate(layer.name);
  }
  for (size_t i = 0; i < names.size(); ++i) {
    const Layer& layer = symbol.layers[i];
    if (layer.is_variable()) continue;
    names[i][0] =
        unique_names.Allocate(layer.name + (layer.op == "SliceChannel" ? "_output0" : "_output"));
  }
  const auto name_output = [&](const Entry& entry) {
    TensorNames& outputs = names[entry.layer];
    const Layer& layer = symbol.layers[entry.layer];
    Check(entry.output == 0 || !layer.is_variable(), "the variable '{}' has no output {}",
          layer.name, entry.output);
    outputs.resize(std::max(outputs.size(), entry.output + 1));
    if (outputs[entry.output].empty()) {
      outputs[entry.output] =
          unique_names.Allocate(fmt::format("{}_output{}", layer.name, entry.output));
    }
  };
  for (const Layer& layer : symbol.layers) std::ranges::for_each(layer.inputs, name_output);
  std::ranges::for_each(symbol.heads, name_output);
  return names;
}

bool HasGlobalReceptiveField(const Layer& layer) {
  return layer.op == "FullyConnected" || layer.op.ends_with("_fully_connected") ||
         layer.op == "_contrib_AdaptiveAvgPooling2D" || Attributes(layer).GetBool("global_pool");
}

/// Whether `layer` is one of the shape-preserving operators that are used to normalize an image.
bool PreservesShape(const Layer& layer) {
  return layer.op.ends_with("_scalar") || layer.op == "BatchNorm" || layer.op == "_copy" ||
         layer.op == "Cast" || layer.op == "_contrib_quantize_v2";
}

std::optional<int64_t> FindConvInputChannels(const Symbol& symbol, const Layer& layer,
                                             const Params& params) {
  const Layer& conv = layer.fused.empty() ? layer : layer.fused.front();
  if (conv.op != "Convolution" || layer.inputs.size() < 2) return std::nullopt;
  const auto weights = params.arrays.find(symbol.layers[layer.inputs[1].layer].name);
  Attributes attributes(conv);
  if (weights == params.arrays.end() || weights->second.rank() != 4 ||
      attributes.GetString("layout") == "NHWC") {
    return std::nullopt;
  }
  return CheckedMul(weights->second.shape()[1], attributes.GetInt("num_group", 1));
}

/// Reads the `__dtype__` and `__shape__` annotations. The default is float32 with an unknown shape.
DeclaredType ReadDeclaredType(const Layer& variable) {
  Attributes attributes(variable);
  const int64_t type_flag = attributes.GetInt("__dtype__", -1);
  DeclaredType type{type_flag < 0 ? DType::kFloat32 : ToStoredType(type_flag).interface_dtype()};
  const Shape shape = attributes.GetInts("__shape__");
  if (shape.empty()) return type;
  std::vector<DeclaredType::Axis>& axes = type.axes.emplace();
  for (const int64_t length : shape) {
    const DeclaredType::Axis unknown = axes.empty() ? "batch" : "";
    axes.push_back(length > 0 ? DeclaredType::Axis(length) : unknown);
  }
  return type;
}

/// Returns [batch, channels, height, width] with only the channels static, if the variable at index
/// `input` feeds a convolution and the network is fully convolutional. Any other network is trained
/// for one input size, which its files do not record.
std::optional<std::vector<DeclaredType::Axis>> InferDynamicShape(const Symbol& symbol, size_t input,
                                                                 const Params& params) {
  if (std::ranges::any_of(symbol.layers, HasGlobalReceptiveField)) return std::nullopt;
  std::set<size_t> same_shape = {input};
  for (size_t i = input + 1; i < symbol.layers.size(); ++i) {
    const Layer& layer = symbol.layers[i];
    if (layer.inputs.empty() || !same_shape.contains(layer.inputs[0].layer)) continue;
    if (PreservesShape(layer)) same_shape.insert(i);
    if (const auto channels = FindConvInputChannels(symbol, layer, params)) {
      return {{"batch", *channels, "", ""}};
    }
  }
  return std::nullopt;
}

/// A symbol and its weights, for inference. Its nodes are the symbol's layers. Tensors have MXNet's
/// names: a variable's own name, and "fc1_output" for the output of layer "fc1".
class Network final : public FlatSource {
 public:
  Network(Symbol symbol, Params params, ImportOptions options)
      : symbol_(std::move(symbol)), params_(std::move(params)), options_(std::move(options)) {
    BuildTopology();
    ResolveLayerNames(options_.inputs);
    ResolveLayerNames(options_.outputs);
    // Labels are variables too, but they have no consumers at inference.
    NodeOrder order = SortSelectedNodes(topology_, options_);
    for (const Layer& layer : symbol_.layers) {
      if (layer.is_variable() && order.external_inputs.erase(layer.name) > 0) {
        topology_.inputs.push_back(layer.name);
      }
    }
  }

  /// The constructor's options, with each layer name in a cut replaced by the name of its output.
  const ImportOptions& options() const { return options_; }

  const Topology& topology() const override { return topology_; }
  std::optional<DeclaredType> GetDeclaredType(const std::string& tensor) const override {
    const auto found = std::ranges::find_if(symbol_.layers, [&](const Layer& layer) {
      return layer.is_variable() && layer.name == tensor;
    });
    if (found == symbol_.layers.end()) return std::nullopt;
    DeclaredType type = ReadDeclaredType(*found);
    // The caller's shape may have a different rank from the one that the weights imply.
    if (!type.axes && !options_.shapes.contains(tensor)) {
      type.axes = InferDynamicShape(symbol_, found - symbol_.layers.begin(), params_);
    }
    return type;
  }

 private:
  std::string GetNodeType(size_t node) const override {
    const Layer& layer = symbol_.layers[node];
    return layer.is_variable() ? "variable" : layer.op;
  }

  bool IsSupported(size_t node) const override {
    const Layer& layer = symbol_.layers[node];
    return layer.is_variable() || FindLowering(layer.op) != nullptr;
  }

  OptionalValues LowerNode(size_t node, NodeContextBase base, Builder& builder,
                           ImportContext& /*context*/) const override {
    const Layer& layer = symbol_.layers[node];
    if (layer.is_variable()) return {LowerVariable(layer, builder)};
    NodeContext node_context(std::move(base), layer);
    node_context.SetOutput(0, LowerLayer(node_context, builder));
    return node_context.outputs();
  }

  std::string GetCustomType(size_t node) const override {
    const Layer& layer = symbol_.layers[node];
    return layer.op == "Custom" ? Attributes(layer).GetString("op_type", layer.op) : layer.op;
  }

  LayerAttributes GetCustomAttributes(size_t node) const override {
    const auto& attributes = symbol_.layers[node].attributes;
    return {attributes.begin(), attributes.end()};
  }

  bool IsInput(const Layer& variable) const {
    // Some checkpoints store the last batch of training data among their weights.
    return variable.name == "data" || options_.shapes.contains(variable.name) ||
           (!params_.arrays.contains(variable.name) && !IsParameter(variable));
  }

  void BuildTopology() {
    const std::vector<TensorNames> names = NameOutputs(symbol_);
    std::set<std::string_view> variables;
    for (const Layer& layer : symbol_.layers) {
      NodeConnections connections{.name = layer.name};
      if (layer.is_variable()) {
        Check(!layer.name.empty(), "a variable has no name");
        if (variables.insert(layer.name).second && !IsInput(layer))
          connections.outputs = {layer.name};
      } else {
        connections.outputs = names[topology_.nodes.size()];
        for (const Entry& entry : layer.inputs) {
          connections.inputs.push_back(names[entry.layer][entry.output]);
          if (TakesLabel(layer.op)) break;
        }
      }
      topology_.nodes.push_back(std::move(connections));
    }
    std::set<std::string_view> outputs;
    for (const Entry& head : symbol_.heads) {
      const std::string& name = names[head.layer][head.output];
      if (outputs.insert(name).second) topology_.outputs.push_back(name);
    }
  }

  void ResolveLayerNames(TensorNames& names) {
    for (std::string& name : names) {
      const auto layer = std::ranges::find(topology_.nodes, name, &NodeConnections::name);
      if (layer == topology_.nodes.end() || layer->outputs.empty()) continue;
      if (auto shape = options_.shapes.extract(name)) {
        options_.shapes[layer->outputs[0]] = shape.mapped();
      }
      name = layer->outputs[0];
    }
  }

  Value LowerVariable(const Layer& variable, Builder& builder) const {
    const auto found = params_.arrays.find(variable.name);
    if (found != params_.arrays.end()) return builder.Constant(found->second);
    const auto consumer =
        std::ranges::find_if(topology_.nodes, [&](const NodeConnections& connections) {
          return std::ranges::count(connections.inputs, variable.name) > 0;
        });
    Fail("{} has no array of this name{}", params_.path.string(),
         consumer == topology_.nodes.end() ? "" : fmt::format(" for layer '{}'", consumer->name));
  }

  Symbol symbol_;
  Params params_;
  ImportOptions options_;
  Topology topology_;
};

}  // namespace

bool NeedsParams(const Symbol& symbol) { return std::ranges::any_of(symbol.layers, IsParameter); }

ImportedModel ImportSymbol(Symbol symbol, Params params, const ImportOptions& options) {
  const Network network(std::move(symbol), std::move(params), options);
  return ImportGraph(network, network.options());
}

}  // namespace catamount::mxnet
