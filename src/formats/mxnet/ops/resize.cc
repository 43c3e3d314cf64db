// Operators that resize images.
#include "base/integer.h"
#include "formats/elementwise_lowerings.h"
#include "formats/layers/indexing.h"
#include "formats/layers/resample.h"
#include "formats/layers/windows.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Resizes the NCHW tensor `x` with the filter and coordinates of `resize`.
Value ResizeImage(Builder& b, Value x, op::Resize resize, const Dim& height, const Dim& width) {
  CheckRank(x.type(), 4);
  std::vector<op::Resize> steps;
  for (const int axis : {2, 3}) {
    resize.axis = axis;
    resize.length = axis == 2 ? height : width;
    steps.push_back(resize);
  }
  return layers::Resample(b, x, steps);
}

/// Returns the output length of BilinearResize2D along `axis`.
Dim ComputeBilinearLength(NodeContext& node, int axis) {
  const Dim& length = node.GetInput(0).dims()[axis];
  const Dim parity = length - FloorDiv(length, 2) * 2;
  const std::string mode = node.GetString("mode", "size");
  const int64_t declared_length = node.GetInt(axis == 2 ? "height" : "width", 1);
  const auto scale_length = [&](const Dim& dim) {
    return layers::ScaleLength(
        dim, node.GetAttribute<float>(axis == 2 ? "scale_height" : "scale_width"));
  };
  if (mode == "odd_scale") return scale_length(length - parity) + parity;
  if (mode == "like") return node.GetInputs().back().dims()[axis];
  if (mode == "to_even_down") return length - parity;
  if (mode == "to_even_up") return length + parity;
  if (mode == "to_odd_down") return length + parity - 1;
  if (mode == "to_odd_up") return length - parity + 1;
  Check(mode == "size", "mode '{}' is not supported", mode);
  return node.HasAttribute("scale_height") ? scale_length(length) : declared_length;
}

/// Averages each of `bin_count` slices of `axis`. They overlap if the length is not a multiple.
Value AverageBins(Builder& b, Value x, int axis, int64_t bin_count) {
  const int64_t length = x.dims()[axis].number();
  Check(bin_count >= 1 && bin_count <= kMaxOutputCount,
        "output_size must be from 1 to {}, but is {}", kMaxOutputCount, bin_count);
  std::vector<Value> means;
  for (int64_t bin = 0; bin < bin_count; ++bin) {
    const int64_t start = bin * length / bin_count;
    const Value slice = b.Slice(x, axis, start, CeilDiv((bin + 1) * length, bin_count) - start);
    means.push_back(b.Add(op::Reduce{op::Reduce::Kind::kMean, {axis}}, {slice}));
  }
  return layers::Concat(b, means, axis);
}

}  // namespace

Value UpSampling(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("num_filter");
  const Value first = node.GetInput(0);
  CheckRank(first.type(), 4);
  const auto scale = node.GetAttribute<int64_t>("scale");
  Check(scale >= 1, "scale must be at least 1, but is {}", scale);
  const bool sums_inputs =
      node.GetEnum<bool>("multi_input_mode", {{"concat", false}, {"sum", true}});
  if (node.GetEnum<bool>("sample_type", {{"nearest", false}, {"bilinear", true}})) {
    // The bilinear variant is a transposed convolution with stored weights.
    const op::WindowAxis axis{2 * scale - scale % 2, scale, 1, scale / 2, scale / 2};
    const op::ConvTranspose conv{{axis, axis}, first.dims()[1].number()};
    return layers::ConvTranspose(b, conv, first, node.GetInput(1), std::nullopt);
  }
  const op::Resize nearest{.filter = op::Resize::Filter::kFloor,
                           .coordinates = op::Resize::Coordinates::kAsymmetric};
  std::vector<Value> parts = node.GetInputs();
  for (Value& part : parts) {
    part = ResizeImage(b, part, nearest, first.dims()[2] * scale, first.dims()[3] * scale);
  }
  node.SetInputs(parts);
  return sums_inputs ? LowerAddN(node, b) : layers::Concat(b, parts, 1);
}

Value BilinearResize(NodeContext& node, Builder& b) {
  using enum op::Resize::Coordinates;
  for (const Value input : node.GetInputs()) CheckRank(input.type(), 4);
  node.IgnoreAttributes({"scale_height", "scale_width"});  // Most modes do not use them.
  const op::Resize linear{.coordinates = node.GetBool("align_corners", true) ? kAlignCorners
                                                                             : kPytorchHalfPixel};
  return ResizeImage(b, node.GetInput(0), linear, ComputeBilinearLength(node, 2),
                     ComputeBilinearLength(node, 3));
}

Value AdaptivePooling(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  const Shape sizes = node.GetInts("output_size", {1});
  if (sizes.front() == 1 && sizes.back() == 1) {
    return layers::GlobalPool(b, op::Reduce::Kind::kMean, x);
  }
  return AverageBins(b, AverageBins(b, x, 2, sizes.front()), 3, sizes.back());
}

}  // namespace catamount::mxnet::lower
