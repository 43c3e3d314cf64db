#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <type_traits>

#include "formats/attribute_reader.h"
#include "formats/node_context.h"
#include "formats/onnx/model.h"

namespace catamount::onnx {

struct AttributeDecoder {
  using Stored = Attribute;

  template <class T>
  static std::optional<T> Decode(const Attribute& attribute) {
    // ONNX stores a bool as an integer.
    using Alternative = std::conditional_t<std::is_same_v<T, bool>, int64_t, T>;
    const auto* value = std::get_if<Alternative>(&attribute);
    return value != nullptr ? std::optional<T>(*value) : std::nullopt;
  }
};

/// The ONNX node that is being lowered.
class NodeContext : public NodeContextBase, public AttributeReader<AttributeDecoder> {
 public:
  /// `operation` must have no attribute references, and must outlive this object.
  NodeContext(const Operation& operation, OptionalValues inputs, int64_t opset,
              std::string_view producer, ConstantFolder& constant_folder, Symbols& symbols);

  int64_t opset() const { return opset_; }
  /// The name of the tool that wrote the file.
  std::string_view producer() const { return producer_; }

  /// Defines a symbol as the run-time value of the scalar `x`. A negative value fails the run.
  Dim DefineSize(Builder& b, Value x) const;
  /// Reads the sizes in input `i`, which may depend on the data. Each element that can be folded
  /// is; the others become symbols, which are read from `resolve(input)` at run time.
  Dims GetInputCounts(Builder& b, size_t i,
                      const std::function<Value(Value)>& resolve = std::identity());
  Dim GetInputCount(Builder& b, size_t i);
  /// Like GetInputCounts, but elements may be negative. They are clamped to the int32 range.
  Dims GetInputOffsets(Builder& b, size_t i);

  /// Reads input `i` or, as in older opsets, the attribute `name`. Empty if both are absent.
  Dims GetList(std::string_view name, size_t i);

 private:
  Dims ReadSizes(Builder& b, size_t i, const std::function<Value(Value)>& resolve,
                 const std::function<Dim(Value)>& define);

  int64_t opset_;
  std::string_view producer_;
};

/// Builds the nodes for one operator, and returns its first output.
using Lowering = Value (*)(NodeContext&, Builder&);

}  // namespace catamount::onnx
