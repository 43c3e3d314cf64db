// Resize, and the deprecated Upsample.
#include <algorithm>
#include <cmath>
#include <span>

#include "base/dtype.h"
#include "formats/layers/resample.h"
#include "formats/layers/sampling.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {
namespace {

using Filter = op::Resize::Filter;
using Coordinates = op::Resize::Coordinates;

/// Returns a copy of `common` for each of `axes`, with the output length for its scale.
std::vector<op::Resize> ResizeByScales(const op::Resize& common, Value x, const Axes& axes,
                                       const std::vector<double>& scales) {
  Check(scales.size() == axes.size(), "expected {} scales, but got {}", axes.size(), scales.size());
  std::vector<op::Resize> steps(axes.size(), common);
  for (size_t i = 0; i < axes.size(); ++i) {
    Check(scales[i] > 0, "scales must be positive, but one is {}", scales[i]);
    steps[i].axis = axes[i];
    steps[i].scale = static_cast<float>(scales[i]);
    steps[i].length = layers::ScaleLength(x.dims()[axes[i]], steps[i].scale);
  }
  // PyTorch and ONNX Runtime copy the input if the scales are too close to 1 to change its shape.
  const auto keeps_length = [&](const op::Resize& step) {
    return step.length == x.dims()[step.axis];
  };
  if (std::ranges::all_of(steps, keeps_length)) steps.clear();
  return steps;
}

std::vector<op::Resize> ResizeBySizes(NodeContext& node, Builder& b, const op::Resize& common,
                                      Value x, const Axes& axes) {
  enum class Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };
  const auto policy =
      node.GetEnum<Policy>("keep_aspect_ratio_policy", {{"stretch", Policy::kStretch},
                                                        {"not_larger", Policy::kNotLarger},
                                                        {"not_smaller", Policy::kNotSmaller}});
  const Dims sizes = node.GetInputCounts(b, 3);
  Check(sizes.size() == axes.size(), "expected {} sizes, but got {}", axes.size(), sizes.size());
  std::vector<op::Resize> steps(axes.size(), common);
  for (size_t i = 0; i < axes.size(); ++i) {
    steps[i].axis = axes[i];
    steps[i].length = sizes[i];
  }
  if (policy == Policy::kStretch || steps.empty()) return steps;

  const auto from = [&](const op::Resize& step) {
    return static_cast<float>(std::max<int64_t>(x.dims()[step.axis].number(), 1));
  };
  const auto ratio = [&](const op::Resize& step) {
    return static_cast<float>(step.length.number()) / from(step);
  };
  const auto [min, max] = std::ranges::minmax(steps, {}, ratio);
  const float scale = ratio(policy == Policy::kNotLarger ? min : max);
  for (op::Resize& step : steps) {
    step.scale = scale;
    step.length = ConvertElement<int64_t>(std::round(scale * from(step)));
  }
  return steps;
}

op::Resize ReadFilter(NodeContext& node) {
  using enum Filter;
  using enum Coordinates;
  const auto nearest = node.GetEnum<Filter>("nearest_mode", {{"round_prefer_floor", kRoundHalfDown},
                                                             {"round_prefer_ceil", kRoundHalfUp},
                                                             {"floor", kFloor},
                                                             {"ceil", kCeil}});
  return {
      .filter = node.GetEnum<Filter>(
          "mode", {{"nearest", nearest}, {"linear", kLinear}, {"cubic", kCubic}}),
      .coordinates = node.GetEnum<Coordinates>("coordinate_transformation_mode",
                                               {{"half_pixel", kHalfPixel},
                                                {"half_pixel_symmetric", kHalfPixelSymmetric},
                                                {"pytorch_half_pixel", kPytorchHalfPixel},
                                                {"tf_half_pixel_for_nn", kTfHalfPixel},
                                                {"align_corners", kAlignCorners},
                                                {"tf_crop_and_resize", kAlignCorners},
                                                {"asymmetric", kAsymmetric}}),
      .cubic_a = node.GetFloat("cubic_coeff_a", -0.75F),
      .antialias = node.GetBool("antialias"),
      .exclude_outside = node.GetBool("exclude_outside"),
      // The two differ at some sizes, and a PyTorch model was trained with PyTorch's neighbors.
      .arithmetic = node.producer() == "pytorch" ? op::Resize::Arithmetic::kFloat32Multiply
                                                 : op::Resize::Arithmetic::kFloat32Divide,
  };
}

/// Rounds `positions` to integers as the nearest-neighbor `filter` does.
Value RoundToNeighbor(Builder& b, Filter filter, Value positions) {
  const bool rounds_up = filter == Filter::kCeil || filter == Filter::kRoundHalfDown;
  if (filter >= Filter::kRoundHalfDown) {
    positions = b.Binary(op::Binary::Kind::kAdd, positions, rounds_up ? -0.5 : 0.5);
  }
  return b.Unary(rounds_up ? op::Unary::Kind::kCeil : op::Unary::Kind::kFloor, positions);
}

/// Resizes a region of `x` with aligned corners. `region` holds the normalized start of each step's
/// axis, followed by each end. Samples outside `x` are `fill_value`.
Value CropAndResize(Builder& b, Value x, const std::vector<op::Resize>& steps, Value region,
                    float fill_value) {
  using enum op::Binary::Kind;
  const auto count = std::ssize(steps);
  region = b.Reshape(region, {2 * count});
  Value is_inside = b.Scalar(1, DType::kBool);
  for (int64_t i = 0; i < count; ++i) {
    const op::Resize& step = steps[i];
    Check(!step.antialias && !step.exclude_outside,
          "tf_crop_and_resize is not supported with antialias or exclude_outside");
    const auto size = [&](const Dim& dim) { return MakeScalar(b, dim, DType::kFloat32); };
    const Value last = size(x.dims()[step.axis] - 1);
    const Value start = b.Slice(region, 0, i, 1);
    const Value extent =
        b.Binary(kMul, b.Binary(kSub, b.Slice(region, 0, count + i, 1), start), last);
    // A single output samples the center of the region.
    const Dim is_single = IsLess(step.length, 2);
    const Value index = b.Cast(IotaAlong(b, step.length, 1, 2), DType::kFloat32);
    const Value offset = b.Binary(kMul, b.Binary(kAdd, index, size(is_single)), extent);
    Value positions = b.Binary(kAdd, b.Binary(kDiv, offset, size(step.length - 1 + is_single * 2)),
                               b.Binary(kMul, start, last));
    Dims dims(x.rank(), 1);
    dims[step.axis] = step.length;
    const Value fits = b.Binary(kMin, b.Binary(kLessEqual, b.Scalar(0), positions),
                                b.Binary(kLessEqual, positions, last));
    is_inside = b.Binary(kMin, is_inside, b.Reshape(fits, dims));

    layers::Sampler sampler{.padding = layers::Sampler::Padding::kEdge, .cubic_a = step.cubic_a};
    if (step.filter == Filter::kCubic) sampler.filter = layers::Sampler::Filter::kCubic;
    if (step.filter < Filter::kLinear) {
      sampler.filter = layers::Sampler::Filter::kNearest;
      positions = RoundToNeighbor(b, step.filter, positions);
    }
    dims = x.dims();
    const Dim outer = ComputeProduct(std::span(dims).first(step.axis));
    const Value lines = b.Reshape(
        x, {outer, dims[step.axis], ComputeProduct(std::span(dims).subspan(step.axis + 1))});
    dims[step.axis] = step.length;
    x = b.Reshape(layers::Sample(b, sampler, lines, {positions}), dims);
  }
  return b.Select(is_inside, x, b.Scalar(fill_value));
}

}  // namespace

Value Upsample(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const op::Resize common{.filter = node.GetEnum<Filter>("mode", {{"nearest", Filter::kFloor},
                                                                  {"linear", Filter::kLinear},
                                                                  {"bilinear", Filter::kLinear}}),
                          .coordinates = Coordinates::kAsymmetric,
                          .arithmetic = op::Resize::Arithmetic::kFloat32Divide};
  std::vector<double> scales;
  if (node.HasAttribute("scales")) {
    std::ranges::copy(node.GetAttribute<std::vector<float>>("scales"), std::back_inserter(scales));
  } else {
    scales = node.GetInputNumbers(1);
  }
  std::vector<op::Resize> steps = ResizeByScales(common, x, MakeAxisRange(0, x.rank()), scales);
  for (op::Resize& step : steps) {
    // Opset 10 does not specify the neighbor for downsampling. This is ONNX Runtime's choice.
    if (step.filter == Filter::kFloor && step.scale < 1) step.filter = Filter::kCeil;
  }
  return layers::Resample(b, x, std::move(steps));
}

Value Resize(NodeContext& node, Builder& b) {
  if (node.opset() < 11) return Upsample(node, b);
  const Value x = node.GetInput(0);
  const op::Resize common = ReadFilter(node);
  // These apply only to tf_crop_and_resize.
  node.IgnoreInput(1);
  node.IgnoreAttribute("extrapolation_value");
  const Axes axes = node.HasAttribute("axes") ? ResolveAxes(ToDims(node.GetInts("axes")), x.rank())
                                              : MakeAxisRange(0, x.rank());
  // An empty tensor means that the input is omitted.
  const auto is_given = [&](size_t i) {
    return node.HasInput(i) && node.GetInput(i).dims() != Dims{0};
  };
  const bool by_scales = is_given(2);
  Check(by_scales != is_given(3), "exactly one of the scales and the sizes must be given");
  if (node.GetString("coordinate_transformation_mode") == "tf_crop_and_resize") {
    Check(!by_scales, "tf_crop_and_resize is supported with sizes, but not with scales");
    return CropAndResize(b, x, ResizeBySizes(node, b, common, x, axes), node.GetInput(1),
                         node.GetFloat("extrapolation_value", 0));
  }
  if (!by_scales) return layers::Resample(b, x, ResizeBySizes(node, b, common, x, axes));
  node.IgnoreAttribute("keep_aspect_ratio_policy");
  return layers::Resample(b, x, ResizeByScales(common, x, axes, node.GetInputNumbers(2)));
}

}  // namespace catamount::onnx::lower
