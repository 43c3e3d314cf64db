// Queries on a value's producer, shape and constant data.
#pragma once

#include "graph/graph.h"

namespace catamount {

/// Whether the producer of `value` is one of the operators `O`.
template <class... O>
bool Is(Value value) {
  return HoldsAny<O...>(value.node().op());
}
inline bool Is(Value value, op::Binary::Kind kind) {
  return Is<op::Binary>(value) && value.As<op::Binary>()->kind == kind;
}
inline bool Is(Value value, op::Unary::Kind kind) {
  return Is<op::Unary>(value) && value.As<op::Unary>()->kind == kind;
}
inline bool Is(Value value, op::Reduce::Kind kind) {
  return Is<op::Reduce>(value) && value.As<op::Reduce>()->kind == kind;
}

inline bool IsEmpty(Value value) { return ComputeProduct(value.dims()) == 0; }

/// GetShape and GetByteSize throw ModelError unless the shape is static.
inline Shape GetShape(Value value) { return ToShape(value.dims()); }
inline int64_t GetByteSize(Value value) {
  return ComputeProduct(value.dims()).number() * static_cast<int64_t>(SizeOf(value.dtype()));
}

/// Returns the elements of a constant. This reads the artifact's pages, so planning leaves large
/// constants to weight packing.
inline Tensor LoadConstant(Value value) { return value.As<op::Constant>()->Load(); }

}  // namespace catamount
