#include "formats/onnx/import.h"

#include <algorithm>

#include "formats/onnx/element_type.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/scope.h"
#include "formats/source.h"

namespace catamount::onnx {
namespace {

class OnnxSource final : public Source {
 public:
  explicit OnnxSource(Model model)
      : model_(std::move(model)),
        topology_{GetConnections(model_.body), model_.body.inputs, model_.body.outputs} {
    for (const auto& [name, tensor] : model_.body.initializers) topology_.initializers.insert(name);
  }

  const Topology& topology() const override { return topology_; }

  std::optional<DeclaredType> GetDeclaredType(const std::string& tensor) const override {
    const auto found = model_.body.value_infos.find(tensor);
    if (found == model_.body.value_infos.end() || found->second.element == 0) {
      Check(std::ranges::count(topology_.inputs, tensor) == 0, "it is not a tensor");
      return std::nullopt;
    }
    return DeclaredType{ToStoredType(found->second.element).interface_dtype(), found->second.axes};
  }

  void CheckSupported(const NodeOrder& order, const Operators& operators) const override {
    const Operations operations = GetOperations(model_.body, order);
    onnx::CheckSupported(model_, operations, operations, operators);
  }

  std::vector<Value> Lower(const NodeOrder& order, const std::map<std::string, Value>& inputs,
                           const TensorNames& outputs,
                           ImportContext& import_context) const override {
    Context context{model_, GetOperations(model_.body, order), import_context.symbols,
                    import_context.operators};
    Scope scope(context, import_context.graph, import_context.constant_folder);
    for (const auto& [name, value] : inputs) scope.Define(name, value);
    return scope.Lower(context.operations, outputs);
  }

 private:
  Model model_;
  Topology topology_;
};

}  // namespace

bool CanImport(const std::filesystem::path& /*path*/, std::string_view contents) {
  // ONNX has no magic number, but every file starts with field 1, its IR version.
  return contents.starts_with('\x08');
}

ImportedModel Import(const std::filesystem::path& path, const ImportOptions& options) {
  Model model = ReadModel(path);
  // A file without a producer name was built node by node, not traced.
  const bool is_exported = !model.producer.empty();
  const OnnxSource source(std::move(model));
  ImportedModel imported = ImportGraph(source, options);
  imported.has_traced_batch_size = is_exported && HasStaticBatchSize(source);
  return imported;
}

}  // namespace catamount::onnx
