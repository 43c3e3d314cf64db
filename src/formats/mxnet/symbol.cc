#include "formats/mxnet/symbol.h"

#include <nlohmann/json.hpp>

#include "base/check.h"

namespace catamount::mxnet {
namespace {

using Json = nlohmann::json;

const Json::array_t& GetArray(const Json& object, const char* key) {
  const auto found = object.find(key);
  Check(found != object.end() && found->is_array(), "expected '{}' to be an array", key);
  return found->get_ref<const Json::array_t&>();
}

std::string GetString(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  Check(found != object.end() && found->is_string(), "expected '{}' to be a string", key);
  return found->get<std::string>();
}

std::vector<Entry> ParseEntries(const Json& object, const char* key, size_t layer_count) {
  std::vector<Entry> entries;
  for (const Json& entry : GetArray(object, key)) {
    Check(entry.is_array() && entry.size() >= 2 && entry[0].is_number_unsigned() &&
              entry[1].is_number_unsigned(),
          "expected each of '{}' to be [node, output]", key);
    const auto& [layer, output] = entries.emplace_back(entry[0], entry[1]);
    Check(layer < layer_count && output < kMaxOutputCount,
          "'{}' refers to output {} of node {}, which does not exist", key, output, layer);
  }
  return entries;
}

/// Parses everything but the layer's inputs and subgraphs.
Layer ParseLayer(const Json& node) {
  Layer layer{GetString(node, "name"), GetString(node, "op")};
  // Up to MXNet 0.8, operator attributes are in `param`, and `attr` has only user annotations.
  for (const char* key : {"param", "attrs", "attr"}) {
    const auto found = node.find(key);
    if (found == node.end()) continue;
    Check(found->is_object(), "expected '{}' to be an object", key);
    for (const auto& item : found->items()) {
      layer.attributes[item.key()] = GetString(*found, item.key());
    }
    break;
  }
  return layer;
}

std::vector<Layer> ParseFusedLayers(const Json& node) {
  std::vector<Layer> fused;
  if (!node.contains("subgraphs")) return fused;
  for (const Json& subgraph : GetArray(node, "subgraphs")) {
    for (const Json& inner : GetArray(subgraph, "nodes")) {
      Layer layer = ParseLayer(inner);
      if (!layer.is_variable()) fused.push_back(std::move(layer));
    }
  }
  return fused;
}

/// Up to MXNet 0.8, BatchNorm's moving statistics appear only in the weights file.
void AddBatchNormStatistics(Symbol& symbol) {
  std::vector<Layer>& layers = symbol.layers;
  for (size_t i = 0, count = layers.size(); i < count; ++i) {
    if (!layers[i].op.ends_with("BatchNorm") || layers[i].inputs.size() != 3) continue;
    for (const char* suffix : {"_moving_mean", "_moving_var"}) {
      layers[i].inputs.push_back({layers.size()});
      layers.push_back({layers[i].name + suffix, "null"});
    }
  }
}

/// Before MXNet 0.9.5, axis -1 of argmax and argmin meant all axes.
void DropLegacyAxes(Symbol& symbol, const Json& file) {
  const Json::json_pointer version_pointer("/attrs/mxnet_version/1");
  constexpr int kFirstVersionWithNegativeAxes = 905;
  if (file.contains(version_pointer) && file[version_pointer] >= kFirstVersionWithNegativeAxes)
    return;
  for (Layer& layer : symbol.layers) {
    if (layer.op != "argmax" && layer.op != "argmin") continue;
    std::erase_if(layer.attributes,
                  [](const auto& item) { return item.first == "axis" && item.second == "-1"; });
  }
}

Json ParseJson(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    Fail("the file is not valid JSON: {}", what.substr(what.find(' ') + 1, 200));
  }
}

}  // namespace

Symbol ParseSymbol(std::string_view json) {
  const Json file = ParseJson(json);
  const Json::array_t& nodes = GetArray(file, "nodes");
  Symbol symbol;
  for (const Json& node : nodes) {
    WithErrorContext(fmt::format("node {}", symbol.layers.size()), [&] {
      Layer& layer = symbol.layers.emplace_back(ParseLayer(node));
      layer.inputs = ParseEntries(node, "inputs", symbol.layers.size() - 1);
      layer.fused = ParseFusedLayers(node);
    });
  }
  symbol.heads = ParseEntries(file, "heads", nodes.size());
  AddBatchNormStatistics(symbol);
  DropLegacyAxes(symbol, file);
  return symbol;
}

}  // namespace catamount::mxnet
