#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// Pads each axis at both ends. A negative amount crops.
struct Pad {
  static constexpr std::string_view kName = "pad";
  enum class Mode : uint8_t {
    kConstant,  ///< v v | 1 2 3
    kEdge,      ///< 1 1 | 1 2 3
    kReflect,   ///< 3 2 | 1 2 3
    kWrap,      ///< 2 3 | 1 2 3
  };
  Dims before;
  Dims after;
  Mode mode = Mode::kConstant;
  double value = 0;

  static auto Fields(auto& self) {
    return std::tuple{Field{"before", self.before}, Field{"after", self.after},
                      Field{"mode", self.mode}, Field{"value", self.value}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;

  /// Returns the input index for output `index` along `axis`, or -1 for constant padding.
  int64_t GetInputIndex(int axis, int64_t index, int64_t length) const;
};

constexpr auto GetEnumNames(Pad::Mode) { return MakeNames("constant", "edge", "reflect", "wrap"); }

}  // namespace catamount::op
