#include "graph/ops/unary.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace catamount::op {

namespace {

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double ApplyUnary(Unary::Kind kind, double x) {
  using enum Unary::Kind;
  switch (kind) {
    case kAbs:
      return std::abs(x);
    case kFloor:
      return std::floor(x);
    case kCeil:
      return std::ceil(x);
    case kRound:
      return std::nearbyint(x);
    case kSqrt:
      return std::sqrt(x);
    case kExp:
      return std::exp(x);
    case kLog:
      return std::log(x);
    case kSin:
      return std::sin(x);
    case kCos:
      return std::cos(x);
    case kErf:
      return std::erf(x);
    case kErfc:
      return std::erfc(x);
    case kTanh:
      return std::tanh(x);
    case kSigmoid:
      return Sigmoid(x);
    case kSoftplus:
      return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
    case kSilu:
      return x * Sigmoid(x);
    case kHardSwish:
      return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
    case kGelu:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case kGeluTanh:
      break;
  }
  return x * Sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

}  // namespace

TensorType Unary::Infer(const TensorType& x) {
  CheckFloat(x);
  return x;
}

void Unary::Reference(const Tensor& x, Tensor& y) const {
  VisitFloatType(x.dtype(), [&]<class T> {
    std::ranges::transform(x.values<T>(), y.values<T>().begin(),
                           [&](T value) { return static_cast<T>(ApplyUnary(kind, value)); });
  });
}

}  // namespace catamount::op
