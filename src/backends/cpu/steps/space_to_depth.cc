#include "backends/cpu/steps/space_to_depth.h"

#include "graph/interpreter.h"
#include "graph/ops/pad.h"

namespace catamount::cpu {
namespace {

/// From [n, rows, 2, columns, 2 * channels] to [n, rows, columns, 2, 2 * channels].
op::Transpose MakeBlockTranspose() { return {{0, 1, 3, 2, 4}}; }

Shape SplitIntoBlocks(const Shape& shape) {
  return {shape[0], shape[1] / 2, 2, shape[2] / 2, 2 * shape[3]};
}

}  // namespace

std::optional<ConvShape> GetSpaceToDepthShape(const ConvShape& shape) {
  ConvShape rewritten = shape;
  rewritten.in_channels *= 4;
  for (WindowGeometry* axis : {&rewritten.y, &rewritten.x}) {
    if (axis->stride != 2 || axis->dilation != 1 || axis->in_size % 2 != 0) return std::nullopt;
    // Odd padding needs a leading tap of zeros.
    axis->taps = CeilDiv(axis->taps + axis->padding % 2, 2);
    axis->padding = CeilDiv(axis->padding, 2);
    axis->stride = 1;
    axis->in_size /= 2;
  }
  const bool applies = shape.groups == 1 && !shape.is_int8();
  return applies ? std::optional(rewritten) : std::nullopt;
}

Matrix EmitSpaceToDepth(const FusionRegion& region, Planner& planner) {
  const View pixels = planner.MakeContiguous(planner.GetView(region.producer->input(0)));
  const View blocks = pixels.WithContiguousShape(SplitIntoBlocks(pixels.shape));
  return planner.MakeCopy(blocks.Permute(MakeBlockTranspose())).AsMatrix(3);
}

Tensor MakeSpaceToDepthWeights(const FusionRegion& region, const ConvShape& rewritten) {
  const op::Window& window = region.producer->As<op::Conv>()->window;
  op::Pad pad{Dims(4), Dims(4)};
  for (const int axis : {1, 2}) {
    const int64_t before = window[axis - 1].before.number() % 2;
    pad.before[axis] = before;
    pad.after[axis] =
        2 * (axis == 1 ? rewritten.y : rewritten.x).taps - window[axis - 1].size - before;
  }
  const Tensor padded = Evaluate(pad, {LoadParameter(region, kWeights)})[0];
  return Evaluate(MakeBlockTranspose(), {padded.Reshaped(SplitIntoBlocks(padded.shape()))})[0];
}

}  // namespace catamount::cpu
