#pragma once

#include "base/enum.h"
#include "graph/type.h"

namespace catamount::op {

/// Resamples one axis. Every filter is separable, so an image needs one Resize per axis.
struct Resize {
  static constexpr std::string_view kName = "resize";
  enum class Filter : uint8_t {
    kFloor,          ///< The neighbor with the lower index.
    kCeil,           ///< The neighbor with the higher index.
    kRoundHalfDown,  ///< The nearest neighbor.
    kRoundHalfUp,
    kLinear,
    kCubic,
  };
  /// How output index i maps to an input coordinate.
  enum class Coordinates : uint8_t {
    kHalfPixel,           ///< (i + 1/2) / scale - 1/2
    kHalfPixelSymmetric,  ///< Like kHalfPixel, but centered if the output length was rounded.
    kPytorchHalfPixel,    ///< Like kHalfPixel, but 0 if the output length is 1.
    kTfHalfPixel,         ///< (i + 1/2) / scale
    kAlignCorners,        ///< i * (input length - 1) / (length - 1)
    kAsymmetric,          ///< i / scale
  };
  /// How input coordinates are computed. Rounding error decides which neighbor a nearest filter
  /// reads at a tie, so each framework's formula is kept. Linear and cubic filters treat every
  /// value but kFloat32Rounded as kExact.
  enum class Arithmetic : uint8_t {
    kExact,            ///< In float64.
    kFloat32Divide,    ///< Divides by the float32 scale, as ONNX Runtime does.
    kFloat32Multiply,  ///< Multiplies by the float32 inverse, as PyTorch and TensorFlow do.
    kFloat32Rounded,   ///< kFloat32Multiply, rounded to 1/1024 as in TensorFlow's bicubic.
  };
  int axis = 0;
  Dim length;
  float scale = 0;  ///< 0 means the ratio of the lengths.
  Filter filter = Filter::kLinear;
  Coordinates coordinates = Coordinates::kHalfPixel;
  float cubic_a = -0.75F;
  bool antialias = false;        ///< Whether downscaling widens the filter.
  bool exclude_outside = false;  ///< Whether out-of-range taps are dropped, instead of clamped.
  Arithmetic arithmetic = Arithmetic::kExact;

  static auto Fields(auto& self) {
    return std::tuple{Field{"axis", self.axis},
                      Field{"length", self.length},
                      Field{"scale", self.scale},
                      Field{"filter", self.filter},
                      Field{"coordinates", self.coordinates},
                      Field{"cubic_a", self.cubic_a},
                      Field{"antialias", self.antialias},
                      Field{"exclude_outside", self.exclude_outside},
                      Field{"arithmetic", self.arithmetic}};
  }
  TensorType Infer(const TensorType& x) const;
  void Reference(const Tensor& x, Tensor& y) const;

  /// Output index i is the sum over j < width of weights[i * width + j] times the input at
  /// sources[i * width + j].
  struct Taps {
    int64_t width = 1;
    std::vector<int64_t> sources;
    std::vector<float> weights;
  };
  Taps ComputeTaps(int64_t input_length) const;
};

constexpr auto GetEnumNames(Resize::Filter) {
  return MakeNames("floor", "ceil", "round_half_down", "round_half_up", "linear", "cubic");
}

constexpr auto GetEnumNames(Resize::Coordinates) {
  return MakeNames("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "tf_half_pixel",
                   "align_corners", "asymmetric");
}

constexpr auto GetEnumNames(Resize::Arithmetic) {
  return MakeNames("exact", "float32_divide", "float32_multiply", "float32_rounded");
}

}  // namespace catamount::op
