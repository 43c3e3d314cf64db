#include "formats/caffe/prototxt.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "base/check.h"
#include "base/enum.h"
#include "base/text.h"
#include "formats/caffe/custom_attributes.h"

namespace catamount::caffe {
namespace {

using google::protobuf::TextFormat;

/// A zero-based line and column.
using TextLocation = std::pair<int, int>;

/// Collects the text parser's errors and warnings. It warns only about unknown fields.
class Diagnostics final : public google::protobuf::io::ErrorCollector {
 public:
  struct Entry {
    TextLocation location;
    std::string message;
  };

#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int line, int column, absl::string_view text) override {
    errors.push_back({{line, column}, std::string(text)});
  }
  void RecordWarning(int line, int column, absl::string_view text) override {
    warnings.push_back({{line, column}, std::string(text)});
  }
#else
  void AddError(int line, int column, const std::string& text) override {
    errors.push_back({{line, column}, text});
  }
  void AddWarning(int line, int column, const std::string& text) override {
    warnings.push_back({{line, column}, text});
  }
#endif

  std::vector<Entry> errors;
  std::vector<Entry> warnings;
};

/// The parser's message ends with the quoted field name.
std::string DescribeUnknownField(const Diagnostics::Entry& warning) {
  const std::string_view start = Trim(warning.message, "\".");
  return fmt::format("'{}' in line {}", start.substr(start.rfind('"') + 1),
                     warning.location.first + 1);
}

/// Assigns each unknown field to the layer that contains it. `field` is "layer" or "layers".
void AssignUnknownFields(const Diagnostics& diagnostics, const TextFormat::ParseInfoTree& locations,
                         const char* field, std::vector<Layer>& layers) {
  const auto get_range = [&](size_t layer) {
    const auto [start, end] = locations.GetLocationRange(
        schema::Net::descriptor()->FindFieldByName(field), static_cast<int>(layer));
    return std::pair(TextLocation(start.line, start.column), TextLocation(end.line, end.column));
  };
  // The parser records no locations for layers that are written in list syntax.
  const bool has_locations = !layers.empty() && get_range(layers.size() - 1).first.first >= 0;
  size_t layer = 0;
  for (const Diagnostics::Entry& warning : diagnostics.warnings) {
    while (has_locations && layer + 1 < layers.size() &&
           get_range(layer).second <= warning.location)
      ++layer;
    const auto [start, end] = get_range(layer);
    Check(has_locations && start < warning.location && warning.location < end, "unknown field {}",
          DescribeUnknownField(warning));
    if (layers[layer].unknown_field.empty())
      layers[layer].unknown_field = DescribeUnknownField(warning);
  }
}

/// Indexed by schema::V1Layer::Type.
constexpr auto kV1Types = MakeNames(
    "", "AbsVal", "Accuracy", "ArgMax", "BNLL", "Concat", "ContrastiveLoss", "Convolution", "Data",
    "Deconvolution", "Dropout", "DummyData", "Eltwise", "EuclideanLoss", "Exp", "Flatten",
    "HDF5Data", "HDF5Output", "HingeLoss", "Im2col", "ImageData", "InfogainLoss", "InnerProduct",
    "LRN", "MemoryData", "MultinomialLogisticLoss", "MVN", "Pooling", "Power", "ReLU", "Sigmoid",
    "SigmoidCrossEntropyLoss", "Silence", "Slice", "Softmax", "SoftmaxWithLoss", "Split", "TanH",
    "Threshold", "WindowData");
static_assert(kV1Types.size() == schema::V1Layer::Type_ARRAYSIZE);

schema::Layer UpgradeV1Layer(const schema::V1Layer& v1_layer) {
  schema::Layer layer;
  Check(layer.ParseFromString(v1_layer.SerializeAsString()), "layer '{}' is malformed",
        v1_layer.name());
  layer.set_type(std::string(kV1Types[v1_layer.type()]));
  for (const std::string& name : v1_layer.param()) layer.add_param()->set_name(name);
  // Only in the V1 syntax does Caffe apply transform fields from a data layer's own parameters.
  for (const auto* data :
       {&v1_layer.data_param(), &v1_layer.image_data_param(), &v1_layer.window_data_param()}) {
    if (data->has_scale()) layer.mutable_transform_param()->set_scale(data->scale());
    if (data->has_crop_size()) layer.mutable_transform_param()->set_crop_size(data->crop_size());
    if (data->has_mean_file()) layer.mutable_transform_param()->set_mean_file(data->mean_file());
  }
  return layer;
}

/// Returns an Input layer for the inputs that `net` declares as top-level fields.
schema::Layer MakeInputLayer(const schema::Net& net) {
  schema::Layer layer;
  layer.set_name("input");
  layer.set_type("Input");
  *layer.mutable_top() = net.input();
  auto& shapes = *layer.mutable_input_param()->mutable_shape();
  shapes = net.input_shape();
  if (net.input_dim().empty()) return layer;
  Check(shapes.empty() && net.input_dim_size() == 4 * net.input_size(),
        "expected either four 'input_dim' fields per input, or 'input_shape'");
  for (int i = 0; i < net.input_dim_size(); ++i) {
    if (i % 4 == 0) shapes.Add();
    shapes.Mutable(i / 4)->add_dim(net.input_dim(i));
  }
  return layer;
}

}  // namespace

void Layer::CheckFields() const {
  Check(unknown_field.empty(), "layer '{}' ({}): unknown field {}", spec.name(), spec.type(),
        unknown_field);
}

bool HasPrototxtPrefix(std::string_view text) {
  constexpr auto kFields =
      std::to_array<std::string_view>({"name", "input", "input_shape", "input_dim", "layer",
                                       "layers", "state", "force_backward", "debug_info"});
  text = Trim(StripByteOrderMark(text));
  while (text.starts_with('#')) text = Trim(text.substr(std::min(text.find('\n'), text.size())));
  const size_t end = text.find_first_of(":{<#");
  return end != std::string_view::npos &&
         std::ranges::count(kFields, Trim(text.substr(0, end))) > 0;
}

Prototxt ParsePrototxt(std::string_view text) {
  constexpr int kMaxDepth = 16;
  Check(text.size() <= std::numeric_limits<int>::max(), "the file exceeds the limit of 2 GiB");
  Diagnostics diagnostics;
  TextFormat::ParseInfoTree locations;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&diagnostics);
  parser.WriteLocationsTo(&locations);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(kMaxDepth);
  schema::Net net;
  if (!parser.ParseFromString(std::string(StripByteOrderMark(text)), &net)) {
    const Diagnostics::Entry& error = diagnostics.errors.at(0);
    Fail("line {}: {}", error.location.first + 1, error.message);
  }
  Check(net.layer().empty() || net.layers().empty(),
        "the file mixes 'layer' with the older 'layers', which Caffe also rejects; use one syntax");

  Prototxt prototxt = {.state = net.state()};
  std::vector<Layer>& layers = prototxt.layers;
  for (const schema::Layer& layer : net.layer()) layers.push_back({layer});
  for (const schema::V1Layer& layer : net.layers()) layers.push_back({UpgradeV1Layer(layer)});
  std::vector<LayerAttributes> custom_attributes = ReadCustomAttributes(text);
  custom_attributes.resize(layers.size());
  for (size_t i = 0; i < layers.size(); ++i)
    layers[i].custom_attributes = std::move(custom_attributes[i]);
  AssignUnknownFields(diagnostics, locations, net.layers().empty() ? "layer" : "layers", layers);
  if (!net.input().empty()) layers.insert(layers.begin(), {MakeInputLayer(net)});
  return prototxt;
}

}  // namespace catamount::caffe
