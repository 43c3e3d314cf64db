#include "formats/onnx/writer/encode.h"

#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "base/atomic_file.h"
#include "base/check.h"
#include "base/integer.h"
#include "formats/onnx/element_type.h"
#include "onnx/schema.pb.h"

namespace catamount::onnx {
namespace {

/// Returns the oldest IR version for `opset`. Older runtimes reject newer IR versions.
int64_t GetIrVersion(int64_t opset) {
  constexpr int64_t kOldest = 8;
  return opset < 19 ? kOldest : kOldest + (opset - 17) / 2;
}

void WriteValueInfo(const std::string& name, const Body& body, schema::ValueInfo& proto) {
  proto.set_name(name);
  const auto found = body.value_infos.find(name);
  if (found == body.value_infos.end() || found->second.element == 0) return;
  const auto& [element, axes] = found->second;
  auto& type = *proto.mutable_type()->mutable_tensor();
  type.set_element(element);
  if (!axes) return;
  auto& shape = *type.mutable_shape();
  for (const ValueInfo::Axis& axis : *axes) {
    auto& added = *shape.add_axes();
    if (const auto* length = std::get_if<int64_t>(&axis)) {
      added.set_length(*length);
    } else if (!std::get<std::string>(axis).empty()) {
      added.set_name(std::get<std::string>(axis));
    }
  }
}

/// Builds the protobuf messages. Tensor data is added last, inline or as external data.
class Encoder {
 public:
  explicit Encoder(const Model& model) {
    proto_.set_ir_version(GetIrVersion(model.body.opset));
    proto_.set_producer("catamount");
    proto_.add_opsets()->set_version(model.body.opset);
    for (const auto& [domain, version] : model.domains) {
      schema::Opset& opset = *proto_.add_opsets();
      opset.set_domain(domain);
      opset.set_version(version);
    }
    Encode(model.body, "main", *proto_.mutable_graph());
  }

  int64_t CountTensorBytes() const {
    int64_t total = 0;
    for (const auto& [message, tensor] : tensors_) total += std::ssize(tensor.bytes());
    return total;
  }

  /// Writes the tensors to `file`, except small ones, which shape inference may need.
  void MoveTensors(AtomicFile& file, const std::string& location) {
    constexpr int64_t kMinExternalBytes = 1024;
    constexpr int64_t kPageSize = 4096;  // So that runtimes can map them.
    int64_t offset = 0;
    std::erase_if(tensors_, [&](const auto& entry) {
      const auto& [message, tensor] = entry;
      const int64_t size = std::ssize(tensor.bytes());
      if (size < kMinExternalBytes) return false;
      file.Write(offset, tensor.bytes());
      message->set_is_external(true);
      for (const auto& [key, value] : {std::pair{"location", location},
                                       {"offset", std::to_string(offset)},
                                       {"length", std::to_string(size)}}) {
        auto& added = *message->add_external();
        added.set_key(key);
        added.set_value(value);
      }
      offset += RoundUp(size, kPageSize);
      return true;
    });
  }

  std::string Finish() && {
    for (auto& [message, tensor] : tensors_) {
      message->set_raw(tensor.bytes().data(), tensor.bytes().size());
      tensor = {};
    }
    Check(proto_.ByteSizeLong() <= std::numeric_limits<int>::max(),
          "an ONNX file cannot exceed 2 GiB");
    return proto_.SerializeAsString();
  }

 private:
  void Encode(Tensor tensor, schema::Tensor& proto) {
    proto.set_element(ToOnnxType(tensor.dtype()));
    proto.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    tensors_.emplace_back(&proto, std::move(tensor));
  }

  schema::Attribute::Kind Encode(const Attribute& attribute, schema::Attribute& proto) {
    using Kind = schema::Attribute;
    if (const auto* integer = std::get_if<int64_t>(&attribute)) {
      proto.set_integer(*integer);
      return Kind::INTEGER;
    }
    if (const auto* real = std::get_if<float>(&attribute)) {
      proto.set_real(*real);
      return Kind::REAL;
    }
    if (const auto* text = std::get_if<std::string>(&attribute)) {
      proto.set_text(*text);
      return Kind::TEXT;
    }
    if (const auto* integers = std::get_if<Shape>(&attribute)) {
      proto.mutable_integers()->Add(integers->begin(), integers->end());
      return Kind::INTEGERS;
    }
    if (const auto* reals = std::get_if<std::vector<float>>(&attribute)) {
      proto.mutable_reals()->Add(reals->begin(), reals->end());
      return Kind::REALS;
    }
    if (const auto* texts = std::get_if<std::vector<std::string>>(&attribute)) {
      proto.mutable_texts()->Add(texts->begin(), texts->end());
      return Kind::TEXTS;
    }
    if (const auto* tensor = std::get_if<StoredTensor>(&attribute)) {
      Encode((*tensor)(), *proto.mutable_tensor());
      return Kind::TENSOR;
    }
    const auto* branch = std::get_if<std::shared_ptr<const Body>>(&attribute);
    Check(branch != nullptr, "the attribute '{}' is of a kind that is not supported", proto.name());
    Encode(**branch, proto.name(), *proto.mutable_graph());
    return Kind::GRAPH;
  }

  void Encode(const Operation& operation, schema::Node& node) {
    const size_t dot = operation.op.rfind('.');
    if (dot != std::string::npos) node.set_domain(operation.op.substr(0, dot));
    node.set_op(operation.op.substr(dot + 1));
    node.set_name(operation.name);
    node.mutable_inputs()->Add(operation.inputs.begin(), operation.inputs.end());
    node.mutable_outputs()->Add(operation.outputs.begin(), operation.outputs.end());
    for (const auto& [name, attribute] : operation.attributes) {
      schema::Attribute& proto = *node.add_attributes();
      proto.set_name(name);
      proto.set_kind(Encode(attribute, proto));
    }
  }

  void Encode(const Body& body, const std::string& graph_name, schema::Graph& graph) {
    graph.set_name(graph_name);
    for (const Operation& operation : body.operations) Encode(operation, *graph.add_nodes());
    for (const auto& [name, tensor] : body.initializers) {
      schema::Tensor& proto = *graph.add_initializers();
      proto.set_name(name);
      Encode(tensor(), proto);
    }
    for (const std::string& name : body.inputs) WriteValueInfo(name, body, *graph.add_inputs());
    for (const std::string& name : body.outputs) WriteValueInfo(name, body, *graph.add_outputs());
  }

  schema::Model proto_;
  std::vector<std::pair<schema::Tensor*, Tensor>> tensors_;
};

}  // namespace

std::string EncodeModel(const Model& model) { return Encoder(model).Finish(); }

void SaveModel(const Model& model, const std::filesystem::path& path, int64_t max_inline_bytes,
               const SourceFiles& sources) {
  AtomicFile file(path, OutputFormat::kOnnx, sources.paths);
  std::optional<AtomicFile> data;
  Encoder encoder(model);
  if (encoder.CountTensorBytes() > max_inline_bytes) {
    const std::filesystem::path data_path = path.string() + ".data";
    encoder.MoveTensors(data.emplace(data_path, OutputFormat::kOnnxData, sources.paths),
                        data_path.filename().string());
  }
  const std::string bytes = std::move(encoder).Finish();
  file.Write(0, std::as_bytes(std::span(bytes)));
  sources.CheckIntact();
  if (data) data->Commit();
  file.Commit();
}

}  // namespace catamount::onnx
