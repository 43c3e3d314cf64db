#include "formats/layers/activations.h"

#include "formats/lowering.h"

namespace catamount::layers {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

Value Elu(Builder& b, Value x, double alpha, double width) {
  const Value exponential = b.Binary(kSub, b.Unary(Function::kExp, ScaleBy(b, x, 1 / width)), 1);
  const Value is_negative = b.Binary(kLess, x, 0);
  return b.Select(is_negative, ScaleBy(b, exponential, alpha), x);
}

Value Selu(Builder& b, Value x, double alpha, double gamma) {
  return ScaleBy(b, Elu(b, x, alpha), gamma);
}

Value HardSigmoid(Builder& b, Value x, double alpha, double beta) {
  return b.Add(op::Clamp{0, 1}, {b.Binary(kAdd, b.Binary(kMul, x, alpha), beta)});
}

Value Swish(Builder& b, Value x, double beta) {
  return b.Binary(kMul, x, b.Unary(Function::kSigmoid, ScaleBy(b, x, beta)));
}

Value Mish(Builder& b, Value x) {
  return b.Binary(kMul, x, b.Unary(Function::kTanh, b.Unary(Function::kSoftplus, x)));
}

Value Softsign(Builder& b, Value x) {
  return b.Binary(kDiv, x, b.Binary(kAdd, b.Unary(Function::kAbs, x), 1));
}

Value Sign(Builder& b, Value x) {
  const Value non_negative_sign =
      b.Select(b.Binary(kLess, b.Scalar(0, x.dtype()), x), b.Scalar(1, x.dtype()), x);
  return b.Select(b.Binary(kLess, x, 0), b.Scalar(-1, x.dtype()), non_negative_sign);
}

}  // namespace catamount::layers
