// Image resizing.
#include "base/check.h"
#include "formats/layers/resample.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {

Value Resize(NodeContext& node, Builder& b, op::Resize::Filter filter) {
  using enum op::Resize::Coordinates;
  using enum op::Resize::Arithmetic;
  using enum op::Resize::Filter;
  const bool is_nearest = filter == kFloor;
  op::Resize common{.filter = filter,
                    .coordinates = kAsymmetric,
                    .arithmetic = filter == kCubic ? kFloat32Rounded : kFloat32Multiply};
  const bool half_pixel = node.GetBool("half_pixel_centers");
  if (node.GetBool("align_corners")) {
    Check(!half_pixel, "align_corners and half_pixel_centers cannot both be set");
    common.coordinates = kAlignCorners;
    if (is_nearest) common.filter = kRoundHalfUp;
  } else if (half_pixel) {
    common.coordinates = is_nearest ? kTfHalfPixel : kHalfPixel;
    if (filter == kCubic) {
      common.cubic_a = -0.5F;
      common.exclude_outside = true;
    }
  }

  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  const Dims lengths = node.GetInputDims(1);
  Check(lengths.size() == 2, "expected a height and a width, but got {}", ToString(lengths));
  std::vector<op::Resize> steps(2, common);
  for (const int i : {0, 1}) {
    steps[i].axis = i + 1;
    steps[i].length = lengths[i];
  }
  return layers::Resample(
      b, is_nearest ? x : node.constant_folder().half_types().AddCast(b, x, {DType::kFloat32}),
      steps);
}

}  // namespace catamount::tensorflow::lower
