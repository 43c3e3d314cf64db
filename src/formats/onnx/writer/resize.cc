// op::Resize handles one axis, whereas ONNX's Resize handles several.
#include <algorithm>
#include <vector>

#include "formats/lowering.h"
#include "formats/onnx/writer/legalize.h"
#include "formats/onnx/writer/nodes.h"

namespace catamount::onnx::writer {
namespace {

using Filter = op::Resize::Filter;
using Coordinates = op::Resize::Coordinates;

Attributes GetResizeAttributes(op::Resize resize) {
  if (resize.coordinates == Coordinates::kTfHalfPixel && resize.filter == Filter::kFloor) {
    // Opset 13 removed this coordinate mode. The replacement selects the same elements.
    resize.coordinates = Coordinates::kHalfPixel;
    resize.filter = Filter::kRoundHalfUp;
  }
  Attributes attributes = {
      {"coordinate_transformation_mode", resize.coordinates == Coordinates::kTfHalfPixel
                                             ? "tf_half_pixel_for_nn"
                                             : std::string(GetName(resize.coordinates))}};
  if (resize.filter < Filter::kLinear) {
    constexpr auto kModes = MakeNames("floor", "ceil", "round_prefer_floor", "round_prefer_ceil");
    attributes["mode"] = "nearest";
    attributes["nearest_mode"] = std::string(kModes[static_cast<size_t>(resize.filter)]);
    return attributes;
  }
  attributes["mode"] = std::string(GetName(resize.filter));
  if (resize.filter == Filter::kCubic) attributes["cubic_coeff_a"] = resize.cubic_a;
  if (resize.antialias) attributes["antialias"] = 1;
  // exclude_outside has no effect on a linear filter without antialiasing.
  if (resize.exclude_outside && (resize.antialias || resize.filter == Filter::kCubic)) {
    attributes["exclude_outside"] = 1;
  }
  return attributes;
}

/// Whether the Resize that produces `value` merges into the Resize that consumes it.
bool MergesIntoConsumer(Value value) {
  const auto* first = value.As<op::Resize>();
  const auto* second = value.has_one_use() ? value.node().users()[0]->As<op::Resize>() : nullptr;
  if (first == nullptr || second == nullptr || value.rank() != 4) return false;
  const auto kind = [](const op::Resize& resize) {
    return std::tuple(resize.filter, resize.coordinates, resize.cubic_a, resize.antialias,
                      resize.exclude_outside, resize.scale > 0);
  };
  return first->axis != second->axis && kind(*first) == kind(*second) &&
         !MergesIntoConsumer(value.input(0));
}

}  // namespace

// Runtimes interpolate only the last two of four axes.
void Write(const op::Resize& resize, const Node& node, ExportContext& ctx) {
  if (MergesIntoConsumer(node.result())) return;
  std::vector<Value> steps = {node.result()};
  if (MergesIntoConsumer(node.input(0))) steps.push_back(node.input(0));
  const Value x = steps.back().input(0);

  Axes layout = ctx.layouts.Get(x);
  Axes axes;
  for (const Value step : steps) axes.push_back(FindAxis(step.As<op::Resize>()->axis, layout));
  if (x.rank() == 4 && std::ranges::min(axes) < 2) {
    layout = op::Transpose::MoveAxesLast(SortAxes(axes), 4).Apply(layout);
  }
  const auto to_rank4 = [&](Value value) -> Dims {
    Dims dims = Permute(value.dims(), layout);
    if (x.rank() == 4) return dims;
    const std::span all(dims);
    return {1, ComputeProduct(all.first(axes[0])), dims[axes[0]],
            ComputeProduct(all.subspan(axes[0] + 1))};
  };

  std::vector<float> scales(4, 1);
  for (const Value step : steps) {
    const int axis_index = x.rank() == 4 ? FindAxis(step.As<op::Resize>()->axis, layout) : 2;
    scales[axis_index] = FindExactScale(step.node()).value_or(0);
  }
  const Dims dims = to_rank4(node.result());
  TensorNames inputs = {ctx.layouts.GetTensor(x, layout, to_rank4(x), "constant"), ""};
  if (std::ranges::count(scales, 0) == 0) {
    inputs.push_back(ctx.builder.AddConstant("scales", Tensor::Of({4}, scales)));
  } else {
    inputs.insert(inputs.end(), {"", ctx.shapes.Emit("sizes", dims)});
  }
  ctx.layouts.Set(node.result(),
                  ctx.builder.AddLayer("Resize", inputs, GetResizeAttributes(resize))[0], layout,
                  dims);
}

}  // namespace catamount::onnx::writer
