#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "formats/attribute_reader.h"
#include "formats/node_context.h"
#include "formats/tensorflow/operation.h"
#include "formats/tensorflow/stored_tensor.h"
#include "formats/tensorflow/variables.h"

namespace catamount::tensorflow {

/// The operands of a SpaceToBatchND or a BatchToSpaceND.
struct BlockOperands {
  Value x;
  Shape block_shape;
  op::Pad pad;  ///< The paddings or the crops.
};

/// State that is shared by the nodes of one imported graph.
struct ImportState {
  Variables* variables = nullptr;
  /// A function may be inlined many times, but its constants are decoded once.
  std::map<const schema::Tensor*, Value> constants;
  std::map<Value, BlockOperands> space_to_batch_operands;  ///< Keyed by the node's output.
};

struct AttributeDecoder {
  using Stored = schema::Attribute;

  template <class T>
  static std::optional<T> Decode(const Stored& stored) {
    if constexpr (std::is_same_v<T, bool>) {
      if (stored.has_flag()) return stored.flag();
    } else if constexpr (std::is_same_v<T, int64_t>) {
      if (stored.has_integer()) return stored.integer();
    } else if constexpr (std::is_same_v<T, float>) {
      if (stored.has_number()) return stored.number();
    } else if constexpr (std::is_same_v<T, std::string>) {
      if (stored.has_text()) return stored.text();
    } else if constexpr (std::is_same_v<T, Shape>) {
      const auto& integers = stored.list().integers();
      if (stored.has_list()) return Shape(integers.begin(), integers.end());
    } else if constexpr (std::is_same_v<T, StoredType>) {
      if (stored.has_element()) return ToStoredType(stored.element());
    } else {
      if (stored.has_tensor()) return &stored.tensor();
    }
    return std::nullopt;
  }
};

/// The inputs, outputs and attributes of the operation that is being lowered. Files omit the
/// attributes that have their default values.
class NodeContext : public NodeContextBase, public AttributeReader<AttributeDecoder> {
 public:
  NodeContext(NodeContextBase base, const Operation& operation, ImportState& state)
      : NodeContextBase(std::move(base)), operation_(&operation), state_(&state) {
    for (const auto& attribute : operation.node->attributes()) {
      const std::string& name = attribute.name();
      AddAttribute(name, attribute.value());
      // The input count and types follow from the inputs. A leading "_" marks a tool's annotation.
      const bool describes_inputs = name == "N" || attribute.value().has_element() ||
                                    !attribute.value().list().elements().empty();
      if (describes_inputs || name.starts_with('_')) IgnoreAttribute(name);
    }
  }

  const std::string& name() const { return operation_->name; }
  ImportState& state() const { return *state_; }

  StoredType GetType(std::string_view name, DType default_value) {
    return GetAttribute(name, StoredType{default_value});
  }

 private:
  const Operation* operation_;
  ImportState* state_;
};

/// Builds the graph nodes for one operator, and returns its first output.
using Lowering = Value (*)(NodeContext&, Builder&);

/// Returns null if `op` has no lowering. Calls, conditionals and placeholders do not need one.
Lowering FindLowering(std::string_view op);

}  // namespace catamount::tensorflow
