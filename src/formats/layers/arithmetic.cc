#include "formats/layers/arithmetic.h"

#include <algorithm>

#include "formats/lowering.h"

namespace catamount::layers {

using enum op::Binary::Kind;

Value Not(Builder& b, Value flags) { return b.Binary(kEqual, flags, 0); }
Value NotEqual(Builder& b, Value x, Value y) { return Not(b, b.Binary(kEqual, x, y)); }

Value Abs(Builder& b, Value x) {
  if (IsFloat(x.dtype())) return b.Unary(op::Unary::Kind::kAbs, x);
  return b.Binary(kPRelu, x, -1);
}

Value FloorMod(Builder& b, Value x, Value divisor) {
  const Value remainder = b.Binary(kMod, x, divisor);
  const Value is_negative = b.Binary(kLess, remainder, 0);
  const Value signs_differ = NotEqual(b, is_negative, b.Binary(kLess, divisor, 0));
  const Value needs_fixup = b.Binary(kMin, signs_differ, b.Cast(remainder, DType::kBool));
  return b.Select(needs_fixup, b.Binary(kAdd, remainder, divisor), remainder);
}

Value MatMul(Builder& b, Value x, Value y) {
  CheckFloat(x.type(), 1);
  CheckFloat(y.type(), 1);
  const int rank = std::max({x.rank(), y.rank(), 2});
  const Value result = b.Add(
      op::MatMul{},
      {b.ExpandToRank(x, rank), b.ExpandToRank(y.rank() == 1 ? InsertAxis(b, y, 1) : y, rank)});
  Axes unit_axes;
  if (x.rank() == 1) unit_axes.push_back(rank - 2);
  if (y.rank() == 1) unit_axes.push_back(rank - 1);
  return DropAxes(b, result, unit_axes);
}

}  // namespace catamount::layers
