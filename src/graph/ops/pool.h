#pragma once

#include "base/enum.h"
#include "graph/ops/window.h"
#include "graph/type.h"

namespace catamount::op {

/// Max or average pooling of a channels-last tensor. Max pooling ignores NaN, and also accepts
/// uint8.
struct Pool {
  static constexpr std::string_view kName = "pool";
  enum class Kind : uint8_t {
    kMax,
    kMean,        ///< Excludes the padding from the divisor.
    kPaddedMean,  ///< Includes the padding, as zeros (count_include_pad).
  };
  Kind kind = Kind::kMax;
  Window window;
  /// Whether the last window may extend beyond the padding, provided that it starts inside the
  /// input. The excess is never included in a mean's divisor.
  bool ceil_mode = false;

  static auto Fields(auto& self) {
    return std::tuple{Field{"kind", self.kind}, Field{"window", self.window},
                      Field{"round_up", self.ceil_mode}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;

  /// Returns a mean's divisor along `axis` at output `position`, for an input of `length`.
  int64_t CountTaps(int axis, int64_t position, int64_t length) const;
};

constexpr auto GetEnumNames(Pool::Kind) { return MakeNames("max", "mean", "padded_mean"); }

}  // namespace catamount::op
