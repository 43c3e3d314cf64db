#include "formats/onnx/model.h"

#include <limits>

#include "base/check.h"
#include "base/file.h"
#include "formats/map_to_vector.h"
#include "formats/onnx/stored_tensor.h"
#include "onnx/schema.pb.h"

namespace catamount::onnx {
namespace {

template <class T>
using Repeated = google::protobuf::RepeatedPtrField<T>;

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 29;

bool IsStandard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::string QualifyName(const std::string& domain, const std::string& name,
                        const std::string& overload) {
  return (IsStandard(domain) ? "" : domain + ".") + name + (overload.empty() ? "" : ":" + overload);
}

int64_t GetStandardOpset(const Repeated<schema::Opset>& opsets, int64_t default_opset) {
  for (const schema::Opset& opset : opsets) {
    if (!IsStandard(opset.domain())) continue;
    Check(opset.version() >= kOldestOpset && opset.version() <= kNewestOpset,
          "ONNX opset {} is not supported; export or convert the model to one from {} to {}",
          opset.version(), kOldestOpset, kNewestOpset);
    return opset.version();
  }
  return default_opset;
}

/// Exporters write names such as "?" or "None" on unrelated dimensions.
bool IsPlaceholder(const std::string& name) {
  return name == "?" || name == "*" || name == "-1" || name == "None";
}

void ReadValueInfo(const schema::ValueInfo& proto, Body& body) {
  const auto& type = proto.type().tensor();
  ValueInfo info{type.element()};
  if (type.has_shape()) {
    auto& axes = info.axes.emplace();
    for (const auto& axis : type.shape().axes()) {
      // Some exporters mark a dynamic dimension with -1.
      if (axis.has_length() && axis.length() >= 0) {
        axes.emplace_back(axis.length());
      } else {
        axes.emplace_back(IsPlaceholder(axis.name()) ? "" : axis.name());
      }
    }
  }
  body.value_infos.emplace(proto.name(), std::move(info));
}

std::set<std::string> FindCaptures(const Body& body) {
  std::set<std::string> names(body.outputs.begin(), body.outputs.end());
  for (const Operation& operation : body.operations) {
    for (std::string& name : GetConsumedNames(operation)) names.insert(std::move(name));
  }
  for (const Operation& operation : body.operations) {
    for (const std::string& name : operation.outputs) names.erase(name);
  }
  for (const std::string& name : body.inputs) names.erase(name);
  for (const auto& [name, tensor] : body.initializers) names.erase(name);
  return names;
}

/// Converts protobuf messages, and moves the tensor data out of them.
struct Reader {
  std::shared_ptr<ExternalFiles> files;
  int64_t opset = 0;

  Attribute Read(schema::Attribute& attribute) const {
    if (!attribute.reference().empty()) return Reference{attribute.reference()};
    switch (attribute.kind()) {
      case schema::Attribute::REAL:
        return attribute.real();
      case schema::Attribute::INTEGER:
        return attribute.integer();
      case schema::Attribute::TEXT:
        return attribute.text();
      case schema::Attribute::TENSOR:
        return MakeLazyTensor(std::move(*attribute.mutable_tensor()), files);
      case schema::Attribute::GRAPH: {
        Body branch = Read(*attribute.mutable_graph());
        branch.captures = FindCaptures(branch);
        return std::make_shared<const Body>(std::move(branch));
      }
      case schema::Attribute::REALS:
        return std::vector<float>(attribute.reals().begin(), attribute.reals().end());
      case schema::Attribute::INTEGERS:
        return std::vector<int64_t>(attribute.integers().begin(), attribute.integers().end());
      case schema::Attribute::TEXTS:
        return std::vector<std::string>(attribute.texts().begin(), attribute.texts().end());
      default:
        return {};
    }
  }

  Attributes Read(Repeated<schema::Attribute>& proto) const {
    Attributes attributes;
    for (schema::Attribute& attribute : proto) attributes[attribute.name()] = Read(attribute);
    return attributes;
  }

  std::vector<Operation> Read(Repeated<schema::Node>& nodes) const {
    return MapToVector(nodes, [this](schema::Node& node) {
      return Operation{
          .name = node.name().empty() && node.outputs_size() > 0 ? node.outputs(0) : node.name(),
          .op = QualifyName(node.domain(), node.op(), node.overload()),
          .inputs = {node.inputs().begin(), node.inputs().end()},
          .outputs = {node.outputs().begin(), node.outputs().end()},
          .attributes = Read(*node.mutable_attributes()),
      };
    });
  }

  Body Read(schema::Graph& graph) const {
    const size_t bytes = graph.ByteSizeLong();
    Body body{.operations = Read(*graph.mutable_nodes()), .opset = opset, .bytes = bytes};
    std::map<std::string, ValueInfo> initializer_types;
    for (schema::Tensor& tensor : *graph.mutable_initializers()) {
      initializer_types.emplace(tensor.name(), ValueInfo{tensor.element()});
      StoredTensor& stored = body.initializers[tensor.name()];
      stored = MakeLazyTensor(std::move(tensor), files);
    }
    for (const auto& input : graph.inputs()) {
      // Before IR version 4, initializers are also listed as inputs.
      if (!body.initializers.contains(input.name())) body.inputs.push_back(input.name());
      ReadValueInfo(input, body);
    }
    for (const auto& output : graph.outputs()) {
      body.outputs.push_back(output.name());
      ReadValueInfo(output, body);
    }
    for (const auto& intermediate : graph.intermediates()) ReadValueInfo(intermediate, body);
    body.value_infos.merge(initializer_types);
    return body;
  }

  Function Read(schema::Function& function) const {
    const Reader inner{files, GetStandardOpset(function.opsets(), opset)};
    const size_t bytes = function.ByteSizeLong();
    return {Body{.inputs = {function.inputs().begin(), function.inputs().end()},
                 .outputs = {function.outputs().begin(), function.outputs().end()},
                 .operations = inner.Read(*function.mutable_nodes()),
                 .opset = inner.opset,
                 .bytes = bytes},
            inner.Read(*function.mutable_defaults())};
  }
};

}  // namespace

Model ReadModel(const std::filesystem::path& path) {
  const InputFile file(path);
  Check(file.size() <= std::numeric_limits<int>::max(),
        "an ONNX file cannot exceed 2 GiB; save the weights as external data");
  // Embedded weights are unaligned, so they must be copied. Parsing from the descriptor instead of
  // a mapping keeps only that one copy in memory.
  schema::Model proto;
  const bool is_parsed = proto.ParseFromFileDescriptor(file.descriptor());
  file.CheckUnchanged();
  Check(is_parsed && proto.has_graph() && proto.opsets_size() > 0,
        "the file is not an ONNX model, or it is truncated or corrupt");

  const Reader reader{std::make_shared<ExternalFiles>(path),
                      GetStandardOpset(proto.opsets(), kNewestOpset)};
  Model model{.body = reader.Read(*proto.mutable_graph()), .producer = proto.producer()};
  for (schema::Function& function : *proto.mutable_functions()) {
    model.functions[QualifyName(function.domain(), function.name(), function.overload())] =
        reader.Read(function);
  }
  for (const schema::Opset& opset : proto.opsets()) {
    if (!IsStandard(opset.domain())) model.domains[opset.domain()] = opset.version();
  }
  return model;
}

std::vector<const Body*> GetBodies(const Operation& operation) {
  std::vector<const Body*> bodies;
  for (const auto& [name, attribute] : operation.attributes) {
    const auto* body = std::get_if<std::shared_ptr<const Body>>(&attribute);
    if (body != nullptr) bodies.push_back(body->get());
  }
  return bodies;
}

std::vector<std::string> GetConsumedNames(const Operation& operation) {
  std::vector<std::string> names = operation.inputs;
  std::erase(names, "");
  for (const Body* body : GetBodies(operation)) {
    names.insert(names.end(), body->captures.begin(), body->captures.end());
  }
  return names;
}

std::vector<NodeConnections> GetConnections(const Body& body) {
  return MapToVector(body.operations, [](const Operation& operation) {
    return NodeConnections{operation.name, GetConsumedNames(operation), operation.outputs};
  });
}

Operations GetOperations(const Body& body, const NodeOrder& order) {
  return MapToVector(order.nodes, [&](size_t index) { return &body.operations[index]; });
}

}  // namespace catamount::onnx
