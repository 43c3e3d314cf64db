#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// An elementwise binary function. The operands have the same element type and rank, and are
/// broadcast along axes of length 1. Integers wrap on overflow.
struct Binary {
  static constexpr std::string_view kName = "binary";
  enum class Kind : uint8_t {
    kAdd,
    kSub,
    kMul,
    kDiv,  ///< Integers round toward zero.
    kMod,  ///< The remainder has the sign of a.
    kPow,
    kMin,    ///< NaN if either is. On bool it is "and".
    kMax,    ///< NaN if either is. On bool it is "or".
    kPRelu,  ///< a < 0 ? a * b : a
    // Comparisons return bool.
    kEqual,
    kLess,
    kLessEqual,
  };
  Kind kind = Kind::kAdd;

  static auto Fields(auto& self) { return std::tuple{Field{"kind", self.kind}}; }
  TensorType Infer(const TensorType& a, const TensorType& b) const;
  void Reference(const Tensor& a, const Tensor& b, Tensor& y) const;

  bool is_comparison() const { return kind >= Kind::kEqual; }
};

constexpr auto GetEnumNames(Binary::Kind) {
  return MakeNames("add", "sub", "mul", "div", "mod", "pow", "min", "max", "prelu", "equal", "less",
                   "less_equal");
}

}  // namespace catamount::op
