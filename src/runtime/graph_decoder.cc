#include <algorithm>
#include <utility>
#include <vector>

#include "base/dtype.h"
#include "runtime/graph_codec.h"

namespace catamount {
namespace {

using Attributes = flatbuffers::Vector<flatbuffers::Offset<stored::Attribute>>;

[[noreturn]] void FailUnknown(std::string_view what, std::string_view name) {
  Fail("unknown {} '{}'; the file may need a newer release of Catamount", what, name);
}

/// Returns the value of an optional field that is required here.
template <class Field>
decltype(auto) GetRequired(const Field& field) {
  Check(static_cast<bool>(field), "a value is missing or has the wrong type");
  return *field;
}

Dim Decode(const stored::Dim& dim);

Dim Decode(const stored::Atom& atom) {
  switch (atom.kind()) {
    case stored::AtomKind::Symbol:
      return Dim::Symbol(GetRequired(atom.symbol()).str(), atom.min_value());
    case stored::AtomKind::FloorDiv:
      return FloorDiv(Decode(GetRequired(atom.left())), Decode(GetRequired(atom.right())));
    case stored::AtomKind::Max:
      return Max(Decode(GetRequired(atom.left())), Decode(GetRequired(atom.right())));
  }
  FailUnknown("dimension kind", std::to_string(static_cast<int>(atom.kind())));
}

/// Rebuilding a dimension by arithmetic puts it in this release's canonical form.
Dim Decode(const stored::Dim& dim) {
  Dim sum = dim.constant();
  for (const stored::Term* term : *dim.terms()) {
    Dim term_value = term->coefficient();
    for (const stored::Atom* atom : *term->factors()) term_value = term_value * Decode(*atom);
    sum = sum + term_value;
  }
  return sum;
}

template <class T>
void ReadAttribute(const stored::Attribute& attribute, T& value, const IndexToBlob& get_blob);

template <HasFields T>
void ReadFields(const Attributes& attributes, T& object, const IndexToBlob& get_blob) {
  for (const stored::Attribute* attribute : attributes) {
    const std::string_view stored_name = GetRequired(attribute->name()).string_view();
    bool is_known = false;
    ForEachField(object, [&](std::string_view name, auto& field) {
      if (name != stored_name) return;
      is_known = true;
      ReadAttribute(*attribute, field, get_blob);
    });
    if (!is_known) FailUnknown("attribute", stored_name);
  }
}

template <class T>
void ReadAttribute(const stored::Attribute& attribute, T& value, const IndexToBlob& get_blob) {
  if constexpr (std::is_integral_v<T>) {
    const int64_t integer = GetRequired(attribute.integer());
    value = static_cast<T>(integer);
    Check(static_cast<int64_t>(value) == integer, "the value {} is out of range", integer);
  } else if constexpr (std::is_floating_point_v<T>) {
    value = static_cast<T>(GetRequired(attribute.real()));
  } else if constexpr (NamedEnum<T>) {
    value = ParseEnum<T, ModelError>(GetRequired(attribute.text()).string_view(), "value");
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = GetRequired(attribute.text()).str();
  } else if constexpr (std::is_same_v<T, Dim>) {
    value = attribute.integer() ? Dim(*attribute.integer()) : Decode(GetRequired(attribute.dim()));
  } else if constexpr (std::is_same_v<T, Blob>) {
    value = get_blob(GetRequired(attribute.blob()));
  } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
    value = std::make_shared<const Graph>(DecodeGraph(GetRequired(attribute.graph()), get_blob));
  } else if constexpr (HasFields<T>) {
    ReadFields(GetRequired(attribute.items()), value, get_blob);
  } else {
    value.clear();
    for (const stored::Attribute* item : GetRequired(attribute.items())) {
      ReadAttribute(*item, value.emplace_back(), get_blob);
    }
  }
}

/// Reading any other byte as a bool is undefined.
void CheckBoolValues(const op::Constant& constant) {
  if (constant.type.dtype != DType::kBool) return;
  Check(std::ranges::all_of(constant.data.bytes(),
                            [](std::byte byte) { return byte <= std::byte{1}; }),
        "each byte of a bool tensor must be 0 or 1");
}

}  // namespace

Graph DecodeGraph(const stored::Graph& graph, const IndexToBlob& get_blob) {
  Graph decoded;
  std::vector<Value> values;
  for (const stored::Node* node : *graph.nodes()) {
    try {
      std::optional<Op> found = Op::FromName(node->op()->string_view());
      if (!found) FailUnknown("operator", node->op()->string_view());
      Op& op = *found;
      std::visit([&](auto& held) { ReadFields(*node->attributes(), held, get_blob); }, op);
      if (const auto* constant = std::get_if<op::Constant>(&op)) CheckBoolValues(*constant);
      std::vector<Value> operands;
      for (const uint32_t number : *node->operands()) {
        Check(number < values.size(), "operand {} is not among the {} values defined before it",
              number, values.size());
        operands.push_back(values[number]);
      }
      const Node& added = decoded.Append(node->name()->str(), std::move(op), std::move(operands));
      for (int i = 0; i < std::ssize(added.types()); ++i) values.push_back(added.result(i));
    } catch (const Error&) {
      RethrowWithContext(fmt::format("layer '{}'", node->name()->string_view()));
    }
  }
  return decoded;
}

}  // namespace catamount
