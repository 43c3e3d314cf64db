#include "formats/onnx_file.h"

#include <fmt/ranges.h>

#include <iterator>
#include <numeric>

#include "graph/interpreter.h"

namespace catamount::testing {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<schema::Node>;

std::vector<std::string> SplitWords(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

void AddNodes(const std::vector<NodeSpec>& specs, Nodes& nodes);

void SetAttribute(schema::Attribute& attribute, const AttributeSpec& value) {
  if (const auto* integer = std::get_if<int>(&value)) {
    attribute.set_kind(schema::Attribute::INTEGER);
    attribute.set_integer(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    attribute.set_kind(schema::Attribute::REAL);
    attribute.set_real(*real);
  } else if (const auto* list = std::get_if<Shape>(&value)) {
    attribute.set_kind(schema::Attribute::INTEGERS);
    attribute.mutable_integers()->Add(list->begin(), list->end());
  } else if (const auto* branch = std::get_if<const BodySpec*>(&value)) {
    attribute.set_kind(schema::Attribute::GRAPH);
    AddNodes((*branch)->nodes, *attribute.mutable_graph()->mutable_nodes());
    attribute.mutable_graph()->add_outputs()->set_name((*branch)->output);
  } else if (const std::string text = std::get<const char*>(value); text.starts_with('@')) {
    attribute.set_reference(text.substr(1));
  } else {
    attribute.set_kind(schema::Attribute::TEXT);
    attribute.set_text(text);
  }
}

void AddNodes(const std::vector<NodeSpec>& specs, Nodes& nodes) {
  for (const NodeSpec& spec : specs) {
    schema::Node& node = *nodes.Add();
    const std::vector<std::string> words = SplitWords(spec.text);
    auto word = words.begin();
    for (; *word != "="; ++word) node.add_outputs(*word);
    const std::string& op = *++word;
    const size_t dot = op.rfind('.');
    if (dot != std::string::npos) node.set_domain(op.substr(0, dot));
    node.set_op(op.substr(dot + 1));
    while (++word != words.end()) node.add_inputs(*word == "_" ? "" : *word);
    for (const auto& [name, value] : spec.attributes) {
      schema::Attribute& attribute = *node.add_attributes();
      attribute.set_name(name);
      SetAttribute(attribute, value);
    }
  }
}

}  // namespace

OnnxFile::OnnxFile(const std::string& axes, const std::vector<NodeSpec>& nodes, int opset) {
  model_.set_ir_version(10);
  model_.add_opsets()->set_version(opset);
  AddNodes(nodes, *model_.mutable_graph()->mutable_nodes());
  model_.mutable_graph()->add_outputs()->set_name("y");
  Input("x", axes);
}

OnnxFile& OnnxFile::Input(const std::string& name, const std::string& axes, int element) {
  schema::ValueInfo& input = *model_.mutable_graph()->add_inputs();
  input.set_name(name);
  auto& type = *input.mutable_type()->mutable_tensor();
  type.set_element(element);
  auto& shape = *type.mutable_shape();
  for (const std::string& axis : SplitWords(axes)) {
    if (axis.find_first_not_of("-0123456789") == std::string::npos) {
      shape.add_axes()->set_length(std::stoll(axis));
    } else {
      shape.add_axes()->set_name(axis);
    }
  }
  return *this;
}

schema::Tensor& OnnxFile::AddInitializer(const std::string& name, const Shape& shape, int element) {
  schema::Tensor& tensor = *model_.mutable_graph()->add_initializers();
  tensor.set_name(name);
  tensor.set_element(element);
  tensor.mutable_shape()->Add(shape.begin(), shape.end());
  return tensor;
}

OnnxFile& OnnxFile::AddFloats(const std::string& name, const Shape& shape,
                              const std::vector<float>& values) {
  AddInitializer(name, shape, kFloat).mutable_floats()->Add(values.begin(), values.end());
  return *this;
}

OnnxFile& OnnxFile::AddInts(const std::string& name, const Shape& shape, const Shape& values) {
  AddInitializer(name, shape, kInt64).mutable_int64s()->Add(values.begin(), values.end());
  return *this;
}

OnnxFile& OnnxFile::Function(const std::string& name, const BodySpec& body) {
  schema::Function& function = *model_.add_functions();
  function.set_domain("local");
  function.set_name(name);
  function.add_inputs("a");
  function.add_inputs("b");
  function.add_outputs(body.output);
  AddNodes(body.nodes, *function.mutable_nodes());
  return *this;
}

std::filesystem::path OnnxFile::Save() const {
  return directory_.Write("model.onnx", model_.SerializeAsString());
}

Tensor MakeIota(const Shape& shape) {
  Tensor tensor(DType::kFloat32, shape);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), 1.0F);
  return tensor;
}

std::vector<float> RunGraph(const Graph& graph, const Tensor& x) {
  const Tensor y = Interpret(graph, std::span(&x, 1))[0].ConvertedTo(DType::kFloat32);
  return {y.values<float>().begin(), y.values<float>().end()};
}

std::string GetOutputType(const Graph& graph) {
  return ToString(graph.outputs()[0]->input(0).type());
}

std::string ListOperators(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node& node : graph.nodes()) {
    const std::string_view name = GetName(node.op());
    if (name != "input" && name != "output" && name != "constant") names.push_back(name);
  }
  return fmt::format("{}", fmt::join(names, " "));
}

}  // namespace catamount::testing
