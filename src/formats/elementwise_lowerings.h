// Lowerings of operators that have no attributes and mean the same in every format. `Context` is
// the importer's NodeContext.
#pragma once

#include <cstddef>

#include "formats/lowering.h"

namespace catamount {

template <auto kFunction, class Context>
Value ApplyToInput(Context& node, Builder& b) {
  return kFunction(b, node.GetInput(0));
}

template <class Context>
Value LowerNegative(Context& node, Builder& b) {
  return ScaleBy(b, node.GetInput(0), -1);
}

template <class Context>
Value LowerSquare(Context& node, Builder& b) {
  return b.Binary(op::Binary::Kind::kMul, node.GetInput(0), node.GetInput(0));
}

template <class Context>
Value LowerReciprocal(Context& node, Builder& b) {
  return b.Binary(op::Binary::Kind::kDiv, b.Scalar(1), node.GetInput(0));
}

template <class Context>
Value LowerRsqrt(Context& node, Builder& b) {
  const Value root = b.Unary(op::Unary::Kind::kSqrt, node.GetInput(0));
  return b.Binary(op::Binary::Kind::kDiv, b.Scalar(1), root);
}

template <class Context>
Value LowerAddN(Context& node, Builder& b) {
  Value sum = node.GetInput(0);
  for (size_t i = 1; i < node.input_count(); ++i) {
    sum = b.Binary(op::Binary::Kind::kAdd, sum, node.GetInput(i));
  }
  return sum;
}

}  // namespace catamount
