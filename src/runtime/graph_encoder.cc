#include <map>
#include <vector>

#include "base/dtype.h"
#include "runtime/graph_codec.h"

namespace catamount {
namespace {

using flatbuffers::Offset;
using AttributesOffset = Offset<flatbuffers::Vector<Offset<stored::Attribute>>>;

/// The fields of a stored::Attribute, of which one is set.
struct AttributeValue {
  flatbuffers::Optional<int64_t> integer;
  flatbuffers::Optional<double> real;
  Offset<flatbuffers::String> text;
  Offset<stored::Dim> dim;
  flatbuffers::Optional<uint32_t> blob;
  Offset<stored::Graph> graph;
  AttributesOffset items;
};

/// Puts the inputs first and the outputs last, so that their node order is their interface order.
std::vector<const Node*> GetStorageOrder(const Graph& graph) {
  std::vector<const Node*> order = graph.inputs();
  for (const Node& node : graph.nodes()) {
    if (!HoldsAny<op::Input, op::Output>(node.op())) order.push_back(&node);
  }
  order.insert(order.end(), graph.outputs().begin(), graph.outputs().end());
  return order;
}

// Each FlatBuffers object is built in a separate statement. Otherwise the unspecified evaluation
// order of function arguments would determine the file's bytes.
class Encoder {
 public:
  Encoder(const BlobToIndex& get_blob_index, flatbuffers::FlatBufferBuilder& builder)
      : get_blob_index_(&get_blob_index), builder_(&builder) {}

  Offset<stored::Graph> Encode(const Graph& graph) {
    std::map<Value, uint32_t> value_indices;
    std::vector<Offset<stored::Node>> nodes;
    for (const Node* node : GetStorageOrder(graph)) {
      std::vector<uint32_t> operands;
      for (const Value input : node->inputs()) operands.push_back(value_indices.at(input));
      for (int i = 0; i < std::ssize(node->types()); ++i) {
        value_indices.emplace(node->result(i), static_cast<uint32_t>(value_indices.size()));
      }
      const auto name = EncodeString(node->name());
      const auto kind = EncodeString(GetName(node->op()));
      const auto fields =
          std::visit([this](const auto& op) { return EncodeFields(op); }, node->op());
      nodes.push_back(
          stored::CreateNode(*builder_, name, kind, fields, builder_->CreateVector(operands)));
    }
    return stored::CreateGraphDirect(*builder_, &nodes);
  }

 private:
  Offset<flatbuffers::String> EncodeString(std::string_view text) {
    return builder_->CreateSharedString(text.data(), text.size());
  }

  Offset<stored::Dim> Encode(const Dim& dim) {
    std::vector<Offset<stored::Term>> terms;
    for (const Dim::Term& term : dim.terms()) {
      std::vector<Offset<stored::Atom>> factors;
      factors.reserve(term.factors.size());
      for (const auto& atom : term.factors) factors.push_back(Encode(*atom));
      terms.push_back(stored::CreateTermDirect(*builder_, term.coefficient, &factors));
    }
    return stored::CreateDimDirect(*builder_, dim.constant(), &terms);
  }

  Offset<stored::Atom> Encode(const Dim::Atom& atom) {
    if (atom.kind == Dim::Atom::Kind::kSymbol) {
      return stored::CreateAtom(*builder_, stored::AtomKind::Symbol, EncodeString(atom.text),
                                ConvertElement<int64_t>(atom.lower_bound));
    }
    const auto kind =
        atom.kind == Dim::Atom::Kind::kMax ? stored::AtomKind::Max : stored::AtomKind::FloorDiv;
    const auto left = Encode(atom.left);
    const auto right = Encode(atom.right);
    return stored::CreateAtom(*builder_, kind, {}, 0, left, right);
  }

  Offset<stored::Attribute> EncodeAttribute(std::string_view name, const AttributeValue& value) {
    return stored::CreateAttribute(*builder_, name.empty() ? 0 : EncodeString(name), value.integer,
                                   value.real, value.text, value.dim, value.blob, value.graph,
                                   value.items);
  }

  template <HasFields T>
  AttributesOffset EncodeFields(const T& object) {
    std::vector<Offset<stored::Attribute>> fields;
    ForEachField(object, [&](std::string_view name, const auto& field) {
      fields.push_back(EncodeAttribute(name, EncodeValue(field)));
    });
    return builder_->CreateVector(fields);
  }

  template <class T>
  AttributeValue EncodeValue(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return {.integer = static_cast<int64_t>(value)};
    } else if constexpr (std::is_floating_point_v<T>) {
      return {.real = static_cast<double>(value)};
    } else if constexpr (NamedEnum<T>) {
      return {.text = EncodeString(GetName(value))};
    } else if constexpr (std::is_same_v<T, std::string>) {
      return {.text = EncodeString(value)};
    } else if constexpr (std::is_same_v<T, Dim>) {
      return value.is_number() ? EncodeValue(value.number()) : AttributeValue{.dim = Encode(value)};
    } else if constexpr (std::is_same_v<T, Blob>) {
      return {.blob = (*get_blob_index_)(value)};
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      return {.graph = Encode(*value)};
    } else if constexpr (HasFields<T>) {
      return {.items = EncodeFields(value)};
    } else {
      std::vector<Offset<stored::Attribute>> items;
      items.reserve(value.size());
      for (const auto& element : value) items.push_back(EncodeAttribute({}, EncodeValue(element)));
      return {.items = builder_->CreateVector(items)};
    }
  }

  const BlobToIndex* get_blob_index_;
  flatbuffers::FlatBufferBuilder* builder_;
};

}  // namespace

Offset<stored::Graph> EncodeGraph(const Graph& graph, const BlobToIndex& get_blob_index,
                                  flatbuffers::FlatBufferBuilder& builder) {
  return Encoder(get_blob_index, builder).Encode(graph);
}

}  // namespace catamount
