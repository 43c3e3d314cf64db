#include "graph/ops/binary.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "base/check.h"
#include "base/dtype.h"
#include "graph/reference_loops.h"

namespace catamount::op {

namespace {

using enum Binary::Kind;

/// Returns the quotient for kDiv, and the remainder for kMod.
template <class T>
T Divide(Binary::Kind kind, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return kind == kDiv ? a / b : std::fmod(a, b);
  } else {
    Check<InputError>(b != 0, "an integer is divided by zero");
    if (b == -1) return kind == kDiv ? static_cast<T>(-static_cast<uint64_t>(a)) : 0;
    return kind == kDiv ? a / b : a % b;
  }
}

template <class T>
T ApplyBinary(Binary::Kind kind, T a, T b) {
  const auto wrapping = static_cast<std::conditional_t<std::is_integral_v<T>, uint64_t, T>>(a);
  switch (kind) {
    case kAdd:
      return static_cast<T>(wrapping + b);
    case kSub:
      return static_cast<T>(wrapping - b);
    case kMul:
      return static_cast<T>(wrapping * b);
    case kPow:
      return ConvertElement<T>(std::pow(a, b));
    case kMin:
      return std::isnan(b) ? b : std::min(a, b);
    case kMax:
      return std::isnan(b) ? b : std::max(a, b);
    case kPRelu:
      return a < 0 ? static_cast<T>(wrapping * b) : a;
    default:
      return Divide(kind, a, b);
  }
}

template <class T>
Tensor ComputeBinary(const Binary& binary, const Tensor& a, const Tensor& b, const Shape& shape) {
  const Binary::Kind kind = binary.kind;
  const auto apply = [kind](T p, T q) { return ApplyBinary(kind, p, q); };
  if (!binary.is_comparison()) return MapElements<T, 2>(shape, {a, b}, apply);
  return MapElements<T, 2>(shape, {a, b}, [kind](T p, T q) {
    return (kind != kLess && p == q) || (kind != kEqual && p < q);
  });
}

}  // namespace

TensorType Binary::Infer(const TensorType& a, const TensorType& b) const {
  CheckDType(b, a.dtype);
  return {is_comparison() ? DType::kBool : a.dtype, BroadcastDims(a.dims, b.dims)};
}

void Binary::Reference(const Tensor& a, const Tensor& b, Tensor& y) const {
  if (IsFloat(a.dtype())) {
    VisitFloatType(a.dtype(), [&]<class T> { y = ComputeBinary<T>(*this, a, b, y.shape()); });
  } else {
    y = ComputeBinary<int64_t>(*this, a, b, y.shape()).ConvertedTo(y.dtype());
  }
}

}  // namespace catamount::op
