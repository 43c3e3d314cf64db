// Arithmetic that has no graph operator. It broadcasts as NumPy does.
#pragma once

#include "graph/builder.h"

namespace catamount::layers {

Value Not(Builder& b, Value flags);
Value NotEqual(Builder& b, Value x, Value y);
/// Accepts floats and integers.
Value Abs(Builder& b, Value x);
/// The remainder that has the sign of `divisor`.
Value FloorMod(Builder& b, Value x, Value divisor);
/// NumPy's matmul: a vector is a row on the left, and a column on the right.
Value MatMul(Builder& b, Value x, Value y);

}  // namespace catamount::layers
