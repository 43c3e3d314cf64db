#include "graph/ops/resize.h"

#include <algorithm>
#include <cmath>

#include "base/check.h"
#include "base/dtype.h"
#include "base/limits.h"
#include "base/shape.h"

namespace catamount::op {

namespace {

using enum Resize::Filter;

/// Returns the input coordinate of output index `i`, computed in `T`. `unscale` divides an output
/// coordinate by the scale.
template <class T, class Unscale>
T ComputePosition(const Resize& resize, T i, T input_size, const Unscale& unscale) {
  using enum Resize::Coordinates;
  constexpr T kHalf = 0.5;
  const auto output_size = static_cast<T>(resize.length.number());
  switch (resize.coordinates) {
    case kHalfPixel:
      return unscale(i + kHalf) - kHalf;
    case kHalfPixelSymmetric:
      return (input_size - unscale(output_size)) / 2 + unscale(i + kHalf) - kHalf;
    case kPytorchHalfPixel:
      return output_size > 1 ? unscale(i + kHalf) - kHalf : 0;
    case kTfHalfPixel:
      return unscale(i + kHalf);
    case kAlignCorners:
      return output_size > 1 ? i * (input_size - 1) / (output_size - 1) : 0;
    case kAsymmetric:
      break;
  }
  return unscale(i);
}

/// Multiplies by the input length before dividing by the output length, so that integer and
/// half-integer coordinates are exact.
double ComputeExactPosition(const Resize& resize, double i, double input_size) {
  const auto output_size = static_cast<double>(resize.length.number());
  return ComputePosition(resize, i, input_size, [&](double x) {
    return resize.scale > 0 ? x / resize.scale : x * input_size / output_size;
  });
}

double ComputePositionByDivision(const Resize& resize, float i, float input_size) {
  const auto output_size = static_cast<float>(resize.length.number());
  const float scale = resize.scale > 0 ? resize.scale : output_size / input_size;
  float position = ComputePosition(resize, i, input_size, [&](float x) { return x / scale; });
  if (resize.coordinates == Resize::Coordinates::kHalfPixelSymmetric) {
    // ONNX Runtime computes this mode's offset in float32, and the rest in float64.
    const float offset = input_size / 2 * (1 - output_size / (scale * input_size));
    position = static_cast<float>(offset + (i + 0.5) / scale - 0.5);
  }
  // ONNX Runtime's rounding modes treat a fraction this close to 0.5 as a tie.
  constexpr float kTieTolerance = 1e-6F;
  const float base = std::floor(position);
  return std::abs(position - base - 0.5F) <= kTieTolerance ? base + 0.5 : position;
}

/// PyTorch inverts the module's float64 scale, but a file stores only its float32 value. This
/// recovers the original if it is a simple fraction, such as 1/7 or 0.35.
float InvertScale(float scale) {
  constexpr int kMaxDenominator = 100;
  for (int denominator = 1; denominator <= kMaxDenominator; ++denominator) {
    const double fraction = std::round(static_cast<double>(scale) * denominator) / denominator;
    if (static_cast<float>(fraction) == scale) return static_cast<float>(1 / fraction);
  }
  return 1 / scale;
}

double ComputePositionByMultiplication(const Resize& resize, float i, float input_size) {
  const auto output_size = static_cast<float>(resize.length.number());
  if (resize.coordinates == Resize::Coordinates::kAlignCorners) {
    return output_size > 1 ? i * ((input_size - 1) / (output_size - 1)) : 0;
  }
  const float inverse = resize.scale > 0 ? InvertScale(resize.scale) : input_size / output_size;
  return ComputePosition(resize, i, input_size, [&](float x) { return x * inverse; });
}

/// Returns the input index that a nearest filter reads for output index `i`, before clamping.
double FindNeighbor(const Resize& resize, int64_t i, int64_t input_length) {
  const auto index = static_cast<float>(i);
  const auto input_size = static_cast<float>(input_length);
  double position = ComputeExactPosition(resize, index, input_size);
  if (resize.arithmetic == Resize::Arithmetic::kFloat32Divide) {
    position = ComputePositionByDivision(resize, index, input_size);
  } else if (resize.arithmetic != Resize::Arithmetic::kExact) {
    position = ComputePositionByMultiplication(resize, index, input_size);
  }
  if (resize.filter == kFloor) return std::floor(position);
  if (resize.filter == kCeil) return std::ceil(position);
  return resize.filter == kRoundHalfDown ? std::ceil(position - 0.5) : std::floor(position + 0.5);
}

/// Returns the input coordinate at which a linear or cubic filter is centered for output index `i`.
double ComputeFilterCenter(const Resize& resize, double i, double input_size) {
  if (resize.arithmetic != Resize::Arithmetic::kFloat32Rounded) {
    return ComputeExactPosition(resize, i, input_size);
  }
  // TensorFlow looks its weights up by the fractional part, in a table of this many intervals.
  constexpr float kTableSize = 1024;
  const auto position = static_cast<float>(ComputePositionByMultiplication(
      resize, static_cast<float>(i), static_cast<float>(input_size)));
  const float base = std::floor(position);
  return double{base} + std::nearbyint((position - base) * kTableSize) / kTableSize;
}

/// Returns the filter's value at distance `x` from its center.
double EvaluateFilter(const Resize& resize, double x) {
  if (resize.filter == kLinear) return std::max(1 - x, 0.0);
  const double a = resize.cubic_a;
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

}  // namespace

TensorType Resize::Infer(const TensorType& x) const {
  CheckAxis(axis, x);
  Check(scale == 0 || (scale > 1e-6F && scale < 1e6F),
        "the scale must be between 1e-6 and 1e6, but is {}", scale);
  Check(x.dims[axis] != 0, "an empty axis cannot be resized");
  Check(std::max(x.dims[axis].GetLowerBound(), length.GetLowerBound()) <= kMaxWindowExtent,
        "resizing a length of {} to {} exceeds the limit of {}", x.dims[axis], length,
        kMaxWindowExtent);
  // The filter widens as the scale falls, so an inconsistent scale could multiply the work.
  Check(!antialias || scale == 0 ||
            length.GetLowerBound() <= x.dims[axis].GetUpperBound() * scale + 2,
        "a scale of {} does not map a length of {} to {}", scale, x.dims[axis], length);
  TensorType y = x;
  y.dims[axis] = length;
  return y;
}

Resize::Taps Resize::ComputeTaps(int64_t input_length) const {
  const int64_t count = length.number();
  if (count == 0) return {};
  const auto input_size = static_cast<double>(input_length);
  const auto clamp_index = [&](double index) {
    return static_cast<int64_t>(std::clamp(index, 0.0, input_size - 1));
  };
  const double ratio = scale > 0 ? scale : static_cast<double>(count) / input_size;
  const double filter_scale = antialias ? std::min(ratio, 1.0) : 1;
  const double radius = std::ceil((filter == kCubic ? 2 : 1) / filter_scale);
  Taps taps{.width = filter < kLinear ? 1 : 2 * static_cast<int64_t>(radius)};

  std::vector<double> weights(taps.width);
  for (int64_t i = 0; i < count; ++i) {
    if (filter < kLinear) {
      taps.sources.push_back(clamp_index(FindNeighbor(*this, i, input_length)));
      taps.weights.push_back(1);
      continue;
    }
    const double position = ComputeFilterCenter(*this, static_cast<double>(i), input_size);
    double index = std::floor(position) - radius;
    double total = 0;
    for (double& weight : weights) {
      index += 1;
      const bool is_excluded = exclude_outside && (index < 0 || index >= input_size);
      weight = is_excluded ? 0 : EvaluateFilter(*this, std::abs(index - position) * filter_scale);
      total += weight;
      taps.sources.push_back(clamp_index(index));
    }
    for (const double weight : weights) taps.weights.push_back(static_cast<float>(weight / total));
  }
  return taps;
}

void Resize::Reference(const Tensor& x, Tensor& y) const {
  const AxisSplit input(x.shape(), axis);
  const AxisSplit output(y.shape(), axis);
  const Taps taps = ComputeTaps(input.length);
  VisitType(x.dtype(), [&]<class T> {
    for (int64_t line = 0; line < output.outer * output.inner; ++line) {
      const T* values = &x.values<T>()[input.GetLineOffset(line)];
      for (int64_t i = 0; i < output.length; ++i) {
        double sum = 0;
        for (int64_t tap = i * taps.width; tap < (i + 1) * taps.width; ++tap) {
          sum += taps.weights[tap] * static_cast<double>(values[taps.sources[tap] * input.inner]);
        }
        y.values<T>()[output.GetLineOffset(line) + i * output.inner] =
            ConvertElement<T>(std::is_integral_v<T> ? std::nearbyint(sum) : sum);
      }
    }
  });
}

}  // namespace catamount::op
