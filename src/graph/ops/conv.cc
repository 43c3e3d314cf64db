#include "graph/ops/conv.h"

#include "base/check.h"
#include "base/integer.h"
#include "graph/reference_loops.h"

namespace catamount::op {

namespace {

/// Checks the operands, and returns the type of `x` with the output's channel count.
TensorType CheckOperands(const Window& window, int64_t groups, const TensorType& x,
                         const TensorType& weights, const TensorType& bias) {
  CheckWindow(window, x);
  CheckWindow(window, weights);
  CheckType(bias, DType::kFloat32, 1);
  const int64_t output_channels =
      UnifyDims(weights.dims[0], bias.dims[0], "filter and bias counts").number();
  Check(groups >= 1 && output_channels % groups == 0,
        "the filter count {} is not divisible by the group count {}", output_channels, groups);
  UnifyDims(x.dims.back(), weights.dims.back() * groups,
            "channel counts of the input and the weights");
  for (size_t axis = 0; axis < window.size(); ++axis) {
    UnifyDims(weights.dims[axis + 1], window[axis].size,
              "kernel sizes of the weights and the window");
  }
  TensorType y = x;
  y.dims.back() = output_channels;
  return y;
}

/// Computes a convolution or its transpose into `y`. `windows` is the tensor that has one window
/// per pixel: `y` for Conv, and `x` for ConvTranspose.
void Correlate(const Window& window, int64_t groups, const Tensor& x, const Tensor& weights,
               const Tensor& bias, const Tensor& windows, Tensor& y) {
  const bool is_transposed = &windows == &x;
  const Shape& tap_shape = is_transposed ? y.shape() : x.shape();
  const Shape kernel = GetKernelShape(window);
  const int64_t tap_count = ComputeProduct(kernel);
  const int64_t depth = weights.shape().back();
  const int64_t output_channels = bias.size();
  const float* inputs = x.values<float>().data();
  const float* filters = weights.values<float>().data();

  std::vector<double> sums(y.size());
  int64_t window_pixel = 0;
  ForEachIndex({windows.shape().begin(), windows.shape().end() - 1}, [&](const Shape& pixel) {
    Shape tap(kernel.size());
    for (int64_t t = 0; t < tap_count; ++t, AdvanceIndex(tap, kernel)) {
      const int64_t tap_pixel = GetInputPixel(window, tap_shape, pixel, tap);
      if (tap_pixel < 0) continue;
      const auto [input_pixel, output_pixel] =
          is_transposed ? std::pair(window_pixel, tap_pixel) : std::pair(tap_pixel, window_pixel);
      for (int64_t output = 0; output < output_channels; ++output) {
        const int64_t group = output / (output_channels / groups);
        sums[output_pixel * output_channels + output] +=
            ComputeDotProduct(inputs + (input_pixel * groups + group) * depth,
                              filters + (output * tap_count + t) * depth, depth);
      }
    }
    ++window_pixel;
  });
  for (int64_t i = 0; i < y.size(); ++i) {
    y.values<float>()[i] = static_cast<float>(sums[i] + bias.values<float>()[i % output_channels]);
  }
}

}  // namespace

TensorType Conv::Infer(const TensorType& x, const TensorType& weights,
                       const TensorType& bias) const {
  TensorType y = CheckOperands(window, groups, x, weights, bias);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    y.dims[axis + 1] = window[axis].ComputeOutputLength(x.dims[axis + 1]);
  }
  return y;
}

void Conv::Reference(const Tensor& x, const Tensor& weights, const Tensor& bias, Tensor& y) const {
  Correlate(window, groups, x, weights, bias, y, y);
}

TensorType ConvTranspose::Infer(const TensorType& x, const TensorType& weights,
                                const TensorType& bias) const {
  TensorType y = CheckOperands(window, groups, x, weights, bias);
  CheckRank(x, output_padding.size() + 2);
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const WindowAxis& along = window[axis];
    y.dims[axis + 1] = (x.dims[axis + 1] - 1) * along.stride + along.span() - along.before -
                       along.after + output_padding[axis];
  }
  return y;
}

void ConvTranspose::Reference(const Tensor& x, const Tensor& weights, const Tensor& bias,
                              Tensor& y) const {
  Correlate(window, groups, x, weights, bias, x, y);
}

}  // namespace catamount::op
