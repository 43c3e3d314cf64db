// Operators that sample an image at data-dependent coordinates.
#include "formats/layers/sampling.h"

#include <span>

#include "formats/boxes.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

Value GridSample(NodeContext& node, Builder& b) {
  using Filter = layers::Sampler::Filter;
  using enum layers::Sampler::Padding;
  const Value x = node.GetInput(0);
  const Value grid = node.GetInput(1);
  CheckFloat(x.type(), 3);
  CheckRank(grid.type(), x.rank());
  const int count = x.rank() - 2;
  UnifyDims(grid.dims().back(), count, "counts of coordinates and of spatial axes");
  const bool aligns_corners = node.GetBool("align_corners");
  const layers::Sampler sampler{
      node.GetEnum<Filter>("mode", {{"linear", Filter::kLinear},
                                    {"bilinear", Filter::kLinear},
                                    {"nearest", Filter::kNearest},
                                    {"cubic", Filter::kCubic},
                                    {"bicubic", Filter::kCubic}}),
      node.GetEnum<layers::Sampler::Padding>(
          "padding_mode", {{"zeros", kZeros},
                           {"border", kEdge},
                           {"reflection", aligns_corners ? kReflect : kMirror}})};

  Dims dims = grid.dims();
  dims[0] = UnifyDims(x.dims()[0], dims[0], "batch sizes of the image and of the grid");
  const Value points =
      b.Reshape(grid, {dims[0], ComputeProduct(std::span(dims).subspan(1, count)), count});
  std::vector<Value> coordinates;
  for (int axis = 0; axis < count; ++axis) {
    // Grid coordinates range from -1 to 1, and list the last axis first.
    const Value span =
        MakeScalar(b, x.dims()[axis + 2] - (aligns_corners ? 1 : 0), DType::kFloat32);
    const Value doubled =
        b.Binary(kMul, b.Binary(kAdd, GetColumn(b, points, count - 1 - axis), 1), span);
    coordinates.push_back(ScaleBy(b, aligns_corners ? doubled : b.Binary(kSub, doubled, 1), 0.5));
  }
  dims.back() = x.dims()[1];
  return b.ToChannelsFirst(
      b.Reshape(layers::Sample(b, sampler, b.ToChannelsLast(x), coordinates), dims));
}

Value AffineGrid(NodeContext& node, Builder& b) {
  const Value theta = node.GetInput(0);
  const Dims size = node.GetInputCounts(b, 1);
  Check(size.size() == 4 || size.size() == 5, "expected 4 or 5 sizes, but got {}", size.size());
  const int count = static_cast<int>(size.size()) - 2;
  const bool aligns_corners = node.GetBool("align_corners");
  const Value matrices = b.Reshape(theta, {size[0], count, count + 1});
  Dims column(count + 2, 1);
  column.front() = size[0];
  column.back() = count;
  Value grid = b.Reshape(GetColumn(b, matrices, count), column);
  for (int axis = 0; axis < count; ++axis) {
    const Dim& length = size[axis + 2];
    const Value index = b.Cast(IotaAlong(b, length, axis + 1, count + 2), DType::kFloat32);
    const Value centered =
        b.Binary(kSub, ScaleBy(b, index, 2), MakeScalar(b, length - 1, DType::kFloat32));
    const Value span = MakeScalar(b, aligns_corners ? Max(length - 1, 1) : length, DType::kFloat32);
    const Value factors = b.Reshape(GetColumn(b, matrices, count - 1 - axis), column);
    grid = b.Binary(kAdd, grid, b.Binary(kMul, b.Binary(kDiv, centered, span), factors));
  }
  return grid;
}

Value RoiAlign(NodeContext& node, Builder& b) {
  const bool is_half_pixel =
      node.HasAttribute("coordinate_transformation_mode")
          ? node.GetEnum<bool>("coordinate_transformation_mode",
                               {{"half_pixel", true}, {"output_half_pixel", false}})
          : node.opset() >= 16;
  Value boxes = ScaleBy(b, node.GetInput(1), node.GetFloat("spatial_scale", 1));
  CheckRank(boxes.type(), 2);
  if (is_half_pixel) {
    boxes = b.Binary(kSub, boxes, 0.5);
  } else {
    // output_half_pixel makes each box at least one pixel wide and high.
    const Value low = b.Slice(boxes, 1, 0, 2);
    const Value high = b.Binary(kMax, b.Slice(boxes, 1, 2, 2), b.Binary(kAdd, low, 1));
    boxes = b.Add(op::Concat{1}, {low, high});
  }
  CheckRank(node.GetInput(0).type(), 4);
  const op::RoiAlign align{node.GetInt("output_height", 1), node.GetInt("output_width", 1),
                           node.GetInt("sampling_ratio", 0),
                           node.GetEnum<bool>("mode", {{"avg", false}, {"max", true}})};
  return b.ToChannelsFirst(b.Add(
      align, {b.ToChannelsLast(node.GetInput(0)), boxes, b.Cast(node.GetInput(2), DType::kInt64)}));
}

}  // namespace catamount::onnx::lower
