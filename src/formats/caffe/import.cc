#include "formats/caffe/import.h"

#include <algorithm>

#include "base/check.h"
#include "base/file.h"
#include "base/option_names.h"
#include "formats/caffe/data_layers.h"
#include "formats/caffe/node_context.h"
#include "formats/caffe/ssa.h"
#include "formats/flat_source.h"
#include "formats/sidecar_file.h"

namespace catamount::caffe {
namespace {

class CaffeSource final : public FlatSource {
 public:
  CaffeSource(const std::filesystem::path& path, const ImportOptions& options)
      : path_(path),
        mean_path_(options.mean),
        prototxt_(ParsePrototxt(MappedFile(path).text())),
        net_(ExtractTestNet(prototxt_)),
        ssa_(ConvertToSsa(net_)),
        weights_(path, options.weights, prototxt_.layers),
        topology_{ssa_.nodes, {}, ssa_.outputs} {
    const bool is_cut = !options.inputs.empty() || !options.outputs.empty();
    const NodeOrder order = SortSelectedNodes(topology_, options);
    // An unknown field is more informative than an unknown layer type, so it is reported first.
    for (const size_t node : order.nodes) {
      const bool is_custom = options.operators.contains(ResolveCustomType(node, options.operators));
      if (IsSupported(node) || !is_custom) ssa_.layers[node]->CheckFields();
    }
    // Labels are not model inputs. For a cut graph, ImportGraph drops the unused inputs.
    for (const SsaNet::Input& input : ssa_.inputs) {
      const bool is_used = order.external_inputs.contains(input.name);
      if (is_used) input.layer->CheckFields();
      if (is_used || is_cut) topology_.inputs.push_back(input.name);
    }
    const bool is_recurrent = std::ranges::any_of(ssa_.layers, [](const Layer* layer) {
      return layer->spec.type().starts_with("LSTM") || layer->spec.type() == "RNN";
    });
    if (!is_recurrent && !topology_.inputs.empty()) {
      const Shape input_shape = GetInputShape(topology_.inputs[0]).value_or(Shape());
      if (!input_shape.empty()) batch_size_ = input_shape[0];
    }
  }

  const Topology& topology() const override { return topology_; }

  std::optional<DeclaredType> GetDeclaredType(const std::string& tensor) const override {
    const std::optional<Shape> shape = GetInputShape(tensor);
    if (!shape) return std::nullopt;
    Check(std::ranges::all_of(*shape, [](int64_t length) { return length >= 1; }),
          "every dimension must be at least 1, but the shape is {}", ToString(*shape));
    std::vector<DeclaredType::Axis> axes(shape->begin(), shape->end());
    if (!axes.empty() && shape->front() == batch_size_) axes[0] = "batch";
    return DeclaredType{DType::kFloat32, axes};
  }

  /// Returns the preprocessing of the data layer that feeds the only input of `graph`, if any.
  PreprocessOptions GetPreprocessing(const Graph& graph) const {
    if (graph.inputs().size() != 1) return {};
    const SsaNet::Input* input = FindInput(graph.inputs()[0]->name());
    const Dims& dims = graph.inputs()[0]->result().dims();
    if (input == nullptr || input->top != 0 || dims.size() != 4) return {};
    return DataLayer(input->layer->spec, path_, mean_path_)
        .GetPreprocessing(dims[1].number(), dims[2].number(), dims[3].number());
  }

 private:
  const SsaNet::Input* FindInput(const std::string& name) const {
    const auto found = std::ranges::find(ssa_.inputs, name, &SsaNet::Input::name);
    return found == ssa_.inputs.end() ? nullptr : &*found;
  }

  std::optional<Shape> GetInputShape(const std::string& tensor) const {
    const SsaNet::Input* input = FindInput(tensor);
    if (input == nullptr) return std::nullopt;
    return WithErrorContext(fmt::format("layer '{}'", input->layer->spec.name()), [&] {
      return DataLayer(input->layer->spec, path_, mean_path_).GetShape(input->top);
    });
  }

  std::optional<BatchSize> GetBatchSize(const Graph& graph) const {
    if (!batch_size_ || graph.inputs().empty()) return std::nullopt;
    const Dims& dims = graph.inputs()[0]->result().dims();
    return dims.empty() ? std::nullopt : std::optional(BatchSize{*batch_size_, dims[0]});
  }

  std::string GetNodeType(size_t node) const override { return ssa_.layers[node]->spec.type(); }
  bool IsSupported(size_t node) const override {
    return FindLowering(GetNodeType(node)) != nullptr;
  }

  std::string GetCustomType(size_t node) const override {
    const LayerAttributes& custom_attributes = ssa_.layers[node]->custom_attributes;
    const auto found =
        GetNodeType(node) == "Python" ? custom_attributes.find("layer") : custom_attributes.end();
    const auto* name =
        found == custom_attributes.end() ? nullptr : std::get_if<std::string>(&found->second);
    return name != nullptr ? *name : GetNodeType(node);
  }
  LayerAttributes GetCustomAttributes(size_t node) const override {
    LayerAttributes attributes = ssa_.layers[node]->custom_attributes;
    attributes["blobs"] = weights_.GetBlobs(ssa_.layers[node]->spec, /*is_required=*/false);
    return attributes;
  }

  OptionalValues LowerNode(size_t node, NodeContextBase base, Builder& builder,
                           ImportContext& context) const override {
    const Layer& layer = *ssa_.layers[node];
    layer.CheckFields();  // Shape inference for a cut input lowers layers outside the cut.
    const LayerLowering& lowering = *FindLowering(layer.spec.type());
    const size_t bottom_count = base.input_count();
    Check(bottom_count >= lowering.min_bottom_count && bottom_count <= lowering.max_bottom_count,
          "this layer type cannot have {} bottoms", bottom_count);
    NodeContext node_context(std::move(base), layer.spec, weights_, GetBatchSize(context.graph));
    const Tops tops = lowering.lower(node_context, builder);
    node_context.CheckAllBlobsRead();
    return {tops.begin(), tops.end()};
  }

  std::filesystem::path path_;
  std::optional<std::filesystem::path> mean_path_;
  Prototxt prototxt_;
  TestNet net_;
  SsaNet ssa_;
  mutable Weights weights_;
  Topology topology_;
  /// Dimension 0 of the first input, unless that is the time axis of a recurrent layer.
  std::optional<int64_t> batch_size_;
};

ImportedModel ImportPrototxt(const std::filesystem::path& path, const ImportOptions& options) {
  const CaffeSource source(path, options);
  ImportedModel model = ImportGraph(source, options);
  model.preprocess = source.GetPreprocessing(model.graph);
  return model;
}

}  // namespace

bool CanImport(const std::filesystem::path& path, std::string_view contents) {
  return HasPrototxtPrefix(contents) ||
         (HasSuffix(path.filename().string(), ".caffemodel") && !contents.empty());
}

ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options) {
  if (HasPrototxtPrefix(MappedFile(path).text())) return ImportPrototxt(path, options);
  Check<InputError>(!options.weights,
                    "this is a weights file; pass the prototxt as the model, and this file as {}",
                    kWeightsOption);
  ImportOptions with_weights = options;
  with_weights.weights = path;
  const std::filesystem::path prototxt = FindPrototxt(path);
  return WithErrorContext(prototxt.filename().string(),
                          [&] { return ImportPrototxt(prototxt, with_weights); });
}

}  // namespace catamount::caffe
