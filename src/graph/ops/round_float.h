#pragma once

#include <algorithm>

#include "base/enum.h"
#include "base/float16.h"
#include "graph/type.h"

namespace catamount::op {

/// Rounds each float32 element to the nearest value of a 16-bit format, with ties to even. It
/// equals a cast to that format and back, so the result is float32.
struct RoundFloat {
  static constexpr std::string_view kName = "round_float";
  enum class Format : uint8_t { kFloat16, kBfloat16 };
  Format format = Format::kFloat16;

  static auto Fields(auto& self) { return std::tuple{Field{"format", self.format}}; }
  static TensorType Infer(const TensorType& x) {
    CheckDType(x, DType::kFloat32);
    return x;
  }
  void Reference(const Tensor& x, Tensor& y) const {
    std::ranges::transform(x.values<float>(), y.values<float>().begin(),
                           format == Format::kFloat16 ? RoundToFloat16 : RoundToBfloat16);
  }
};

constexpr auto GetEnumNames(RoundFloat::Format) { return MakeNames("float16", "bfloat16"); }

}  // namespace catamount::op
