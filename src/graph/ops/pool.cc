#include "graph/ops/pool.h"

#include <algorithm>
#include <limits>

#include "base/integer.h"
#include "graph/reference_loops.h"

namespace catamount::op {

TensorType Pool::Infer(const TensorType& x) const {
  CheckWindow(window, kind == Kind::kMax && x.dtype == DType::kUint8
                          ? TensorType{DType::kFloat32, x.dims}
                          : x);
  TensorType y = x;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    WindowAxis window_axis = window[axis];
    if (ceil_mode)
      window_axis.after = Min(window_axis.after + window_axis.stride, window_axis.span()) - 1;
    y.dims[axis + 1] = window_axis.ComputeOutputLength(x.dims[axis + 1]);
  }
  return y;
}

int64_t Pool::CountTaps(int axis, int64_t position, int64_t length) const {
  const WindowAxis& window_axis = window[axis];
  const bool counts_padding = kind == Kind::kPaddedMean;
  const int64_t start = window_axis.GetInputIndex(position, 0);
  const int64_t end = length + (counts_padding ? window_axis.after.number() : 0);
  const int64_t first =
      counts_padding ? 0 : std::max<int64_t>(CeilDiv(-start, window_axis.dilation), 0);
  return std::max<int64_t>(
      std::min(CeilDiv(end - start, window_axis.dilation), window_axis.size) - first, 0);
}

void Pool::Reference(const Tensor& x, Tensor& y) const {
  const Shape kernel = GetKernelShape(window);
  const int64_t channels = x.shape().back();
  const bool is_max = kind == Kind::kMax;
  const Tensor floats = x.ConvertedTo(DType::kFloat32);
  Tensor pooled(DType::kFloat32, y.shape());
  auto output = pooled.values<float>().begin();
  ForEachIndex({y.shape().begin(), y.shape().end() - 1}, [&](const Shape& pixel) {
    std::vector<double> results(channels, is_max ? -std::numeric_limits<double>::infinity() : 0);
    ForEachIndex(kernel, [&](const Shape& tap) {
      const int64_t source = GetInputPixel(window, x.shape(), pixel, tap);
      for (int64_t channel = 0; channel < channels && source >= 0; ++channel) {
        const double value = floats.values<float>()[source * channels + channel];
        results[channel] = is_max ? std::max(results[channel], value) : results[channel] + value;
      }
    });
    double count = 1;
    for (int axis = 0; axis < std::ssize(window) && !is_max; ++axis) {
      count *= static_cast<double>(CountTaps(axis, pixel[axis + 1], x.shape()[axis + 1]));
    }
    for (const double result : results)
      *output++ = static_cast<float>(result / std::max(count, 1.0));
  });
  y = pooled.ConvertedTo(y.dtype());
}

}  // namespace catamount::op
