// The graph holds float16 and bfloat16 tensors as float32, and computes on them in float32. Their
// source types still decide where a cast rounds, and the types of the model's outputs.
#pragma once

#include <map>
#include <optional>
#include <span>

#include "formats/stored_elements.h"
#include "graph/builder.h"

namespace catamount {

/// Records which float32 values of one graph have a 16-bit type in the source model.
class HalfTypes {
 public:
  /// The type of `value` in the source model.
  StoredType GetType(Value value) const;
  /// Does nothing unless `value` is float32.
  void SetType(Value value, StoredType::Half half);

  /// If `result` has no recorded type, copies it from the first of `operands` that has one.
  void PropagateType(std::span<const std::optional<Value>> operands, Value result);

  /// Adds the source model's cast of `x` to `type`. It rounds if either type has 16 bits.
  Value AddCast(Builder& builder, Value x, StoredType type);

 private:
  std::map<Value, StoredType::Half> types_;
};

}  // namespace catamount
