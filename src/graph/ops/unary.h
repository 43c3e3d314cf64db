#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// An elementwise function on floats.
struct Unary {
  static constexpr std::string_view kName = "unary";
  enum class Kind : uint8_t {
    kAbs,
    kFloor,
    kCeil,
    kRound,  ///< Ties round to even.
    kSqrt,
    kExp,
    kLog,
    kSin,
    kCos,
    kErf,
    kTanh,
    kSigmoid,
    kSoftplus,
    kSilu,       ///< x * sigmoid(x)
    kHardSwish,  ///< x * clamp(x / 6 + 1 / 2, 0, 1)
    kGelu,       ///< x * (1 + erf(x / sqrt(2))) / 2
    kGeluTanh,   ///< x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2
    kErfc,       ///< 1 - erf(x), without cancellation for large x.
  };
  Kind kind = Kind::kAbs;

  static auto Fields(auto& self) { return std::tuple{Field{"kind", self.kind}}; }
  static TensorType Infer(const TensorType& x);
  void Reference(const Tensor& x, Tensor& y) const;
};

constexpr auto GetEnumNames(Unary::Kind) {
  return MakeNames("abs", "floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos", "erf",
                   "tanh", "sigmoid", "softplus", "silu", "hard_swish", "gelu", "gelu_tanh",
                   "erfc");
}

}  // namespace catamount::op
