#include "formats/caffe/ops/windows.h"

#include <optional>
#include <string_view>

#include "base/check.h"
#include "base/shape.h"

namespace catamount::caffe {
namespace {

/// A height and a width, if the layer has a `_h` or `_w` field.
using HeightWidth = std::optional<Shape>;

/// Expands a parameter that is given once, once for each of `rank` axes, or as `height_width`.
Shape ExpandPerAxis(std::string_view name, const Shape& values, const HeightWidth& height_width,
                    int rank, int64_t default_value) {
  if (height_width) {
    Check(rank == 2 && values.empty(),
          "{0}_h and {0}_w require two spatial axes, and no other value of {0}", name);
    return *height_width;
  }
  if (values.size() <= 1) return Shape(rank, values.empty() ? default_value : values[0]);
  Check(std::ssize(values) == rank, "{} has {} values for {} spatial axes", name, values.size(),
        rank);
  return values;
}

template <class Param>
op::Window BuildWindow(const Param& param, const Shape& kernel, const Shape& stride,
                       const Shape& pad, const Shape& dilation, int rank) {
  const auto make_pair = [](bool is_set, int64_t height, int64_t width) {
    return is_set ? HeightWidth({height, width}) : std::nullopt;
  };
  const Shape sizes = ExpandPerAxis(
      "kernel", kernel,
      make_pair(param.has_kernel_h() || param.has_kernel_w(), param.kernel_h(), param.kernel_w()),
      rank, 0);
  const Shape strides = ExpandPerAxis(
      "stride", stride,
      make_pair(param.has_stride_h() || param.has_stride_w(), param.stride_h(), param.stride_w()),
      rank, 1);
  const Shape pads = ExpandPerAxis(
      "pad", pad, make_pair(param.has_pad_h() || param.has_pad_w(), param.pad_h(), param.pad_w()),
      rank, 0);
  const Shape dilations = ExpandPerAxis("dilation", dilation, std::nullopt, rank, 1);
  op::Window window;
  for (int i = 0; i < rank; ++i) {
    window.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[i]});
  }
  CheckWindow(window, {DType::kFloat32, Dims(rank + 2, 1)});
  return window;
}

}  // namespace

op::Window ReadWindow(const schema::Convolution& param, int rank) {
  const auto to_shape = [](const auto& values) { return Shape(values.begin(), values.end()); };
  Check(rank >= 1, "the input has no spatial axis");
  return BuildWindow(param, to_shape(param.kernel_size()), to_shape(param.stride()),
                     to_shape(param.pad()), to_shape(param.dilation()), rank);
}

op::Window ReadWindow(const schema::Pooling& param) {
  const auto to_shape = [](bool is_set, int64_t value) { return is_set ? Shape{value} : Shape(); };
  return BuildWindow(param, to_shape(param.has_kernel_size(), param.kernel_size()),
                     to_shape(param.has_stride(), param.stride()),
                     to_shape(param.has_pad(), param.pad()), {}, 2);
}

std::vector<Value> ExtractTaps(Builder& b, Value x, const op::Window& window,
                               const Dims& output_dims, double padding) {
  constexpr int64_t kMaxTapCount = 4096;
  Check(CountElements(GetKernelShape(window)) <= kMaxTapCount,
        "the kernel has more than {} elements", kMaxTapCount);
  const int first = x.rank() - static_cast<int>(window.size());
  op::Pad pad = {.before = Dims(x.rank(), 0), .after = Dims(x.rank(), 0), .value = padding};
  for (int i = 0; first + i < x.rank(); ++i) {
    const op::WindowAxis& axis = window[i];
    pad.before[first + i] = axis.before;
    pad.after[first + i] = Max(
        (output_dims[i] - 1) * axis.stride + axis.span() - axis.before - x.dims()[first + i], 0);
  }
  std::vector<Value> taps = {b.Add(pad, {x})};
  for (int i = 0; first + i < x.rank(); ++i) {
    std::vector<Value> next_taps;
    for (const Value tap : taps) {
      for (int64_t t = 0; t < window[i].size; ++t) {
        next_taps.push_back(
            b.Slice(tap, first + i, t * window[i].dilation, output_dims[i], window[i].stride));
      }
    }
    taps = std::move(next_taps);
  }
  return taps;
}

}  // namespace catamount::caffe
