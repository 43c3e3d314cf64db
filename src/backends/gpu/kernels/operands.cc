#include "backends/gpu/kernels/operands.h"

#include <numeric>

#include "backends/gpu/kernels/map.h"
#include "base/integer.h"
#include "base/shape.h"

namespace catamount::gpu {
namespace {

/// The length that rows of `depth` elements are padded to.
int64_t GetPaddedDepth(int64_t depth, StorageType storage, const Planner& planner) {
  return UsesTensorCores(storage, planner) ? RoundUp(depth, kChunkBytes / GetElementSize(storage))
                                           : depth;
}

op::Pad PadLastAxis(const Shape& shape, int64_t length) {
  op::Pad pad = {Dims(shape.size()), Dims(shape.size())};
  pad.after.back() = length - shape.back();
  return pad;
}

/// A dense copy of `view` in `storage`, with its last axis zero-padded to `depth`.
View CopyPadded(const View& view, int64_t depth, StorageType storage, Planner& planner) {
  Shape shape = view.shape;
  shape.back() = depth;
  const View copy = planner.AllocateTemporary(shape, storage);
  if (shape == view.shape) {
    planner.Copy(view, copy);
  } else {
    EmitPad(PadLastAxis(view.shape, depth), view, Epilogue(copy), planner);
  }
  return copy;
}

/// `view` under `shape`; copied if its strides do not allow that.
View ReshapeOrCopy(const View& view, const Shape& shape, Planner& planner) {
  if (std::optional<View> reshaped = view.TryReshape(shape)) return *std::move(reshaped);
  return planner.MakeCopy(view).WithContiguousShape(shape);
}

/// A layer's weights or zero points under `shape`, aligned. Constants are padded on the host.
View AlignParameter(Value value, const Shape& shape, StorageType storage, Planner& planner) {
  if (value.As<op::Constant>() == nullptr) {
    return AlignOperand(ReshapeOrCopy(planner.GetView(value), shape, planner), storage, planner);
  }
  Shape padded = shape;
  padded.back() = GetPaddedDepth(shape.back(), storage, planner);
  return planner.AddConstant("operand", {&value, 1}, padded, storage, [=] {
    const Tensor rows = LoadConstant(value).Reshaped(shape);
    return padded == shape ? rows : Evaluate(PadLastAxis(shape, padded.back()), {rows})[0];
  });
}

StorageType GetInputStorage(StorageType weight_storage) {
  return weight_storage == StorageType::kInt8 ? StorageType::kUint8 : weight_storage;
}

/// Space-to-depth along the last spatial axis, for a strided convolution of few channels: `stride`
/// pixels share the padding to a whole chunk. A 7x7 stem of stride 2 sums 224 terms instead of
/// 392. Returns nothing if it does not apply or saves no terms.
std::optional<LayerOperands> MergeStridedPixels(const Node& layer, op::Window window,
                                                StorageType storage, Planner& planner) {
  const View x = planner.GetView(layer.input(0));
  const op::WindowAxis original = window.back();
  const int64_t stride = original.stride;
  const int64_t channels = x.shape.back();
  const int64_t width = x.shape[x.rank() - 2];
  const int64_t chunk = kChunkBytes / GetElementSize(storage);
  const int64_t depth = RoundUp(channels, chunk / std::gcd(chunk, stride));
  // Zero weights extend the window to whole merged pixels at both ends.
  const int64_t before = CeilDiv(original.before.number(), stride);
  const int64_t leading_taps = before * stride - original.before.number();
  const int64_t size = CeilDiv(leading_taps + original.size, stride);
  const int64_t after =
      original.ComputeOutputLength(width).number() - 1 + size - before - width / stride;
  if (original.dilation != 1 || width % stride != 0 || after < 0 ||
      size * stride * depth >= original.size * RoundUp(channels, chunk)) {
    return std::nullopt;
  }
  window.back() = {.size = size, .before = before, .after = after};

  Shape merged(x.shape.begin(), x.shape.end() - 2);
  merged.insert(merged.end(), {width / stride, 1, stride * depth});
  const View input =
      CopyPadded(x, depth, GetInputStorage(storage), planner).WithContiguousShape(merged);

  const Value filters = layer.input(1);
  op::Pad pad = PadLastAxis(GetShape(filters), depth);
  pad.before[x.rank() - 2] = leading_taps;
  pad.after[x.rank() - 2] = size * stride - leading_taps - original.size;
  const Shape weight_shape = {1, GetShape(filters)[0],
                              CountElements(op::GetKernelShape(window)) * stride * depth};
  const View weights = planner.AddConstant(
      fmt::format("merged {} {} {}", stride, leading_taps, ToString(GetShape(filters))),
      {&filters, 1}, weight_shape, storage,
      [=] { return Evaluate(pad, {LoadConstant(filters)})[0]; });
  LayerOperands operands = {.input = input, .weights = weights, .window = window};
  if (storage == StorageType::kInt8) {
    const Tensor row = Evaluate(PadLastAxis({1, channels}, depth),
                                {LoadConstant(layer.input(4)).Reshaped({1, channels})})[0];
    operands.zero_points =
        planner.AddConstant(Evaluate(op::Concat{1}, std::vector(stride, row))[0]);
  }
  return operands;
}

}  // namespace

bool UsesTensorCores(StorageType storage, const Planner& planner) {
  return storage != StorageType::kFloat32 && planner.properties().has_tensor_cores();
}

View AlignOperand(const View& view, StorageType storage, Planner& planner) {
  if (!UsesTensorCores(storage, planner)) return view;
  const auto is_aligned = [&](int64_t count) {
    return count * GetElementSize(storage) % kChunkBytes == 0;
  };
  bool is_readable = view.storage == storage && view.strides.back() == 1 &&
                     is_aligned(view.shape.back()) && is_aligned(view.offset);
  for (int axis = 0; axis < view.rank() - 1; ++axis) {
    is_readable = is_readable && (view.shape[axis] == 1 || is_aligned(view.strides[axis]));
  }
  return is_readable ? view
                     : CopyPadded(view, GetPaddedDepth(view.shape.back(), storage, planner),
                                  storage, planner);
}

LayerOperands PrepareOperands(const Node& layer, const op::Window& window, int64_t groups,
                              StorageType storage, Planner& planner) {
  if (UsesTensorCores(storage, planner) && groups == 1 && !window.empty() &&
      HasConstantParameters(layer)) {
    if (auto merged = MergeStridedPixels(layer, window, storage, planner))
      return *std::move(merged);
  }
  const Shape filters = GetShape(layer.input(1));
  const int64_t columns = filters[0] / groups;
  const int64_t depth = filters.back();
  const int64_t tap_count = CountElements(op::GetKernelShape(window));

  const View x = planner.GetView(layer.input(0));
  Shape by_group = x.shape;
  by_group.back() = groups;
  by_group.push_back(depth);
  const View input =
      AlignOperand(ReshapeOrCopy(x, by_group, planner), GetInputStorage(storage), planner);
  const View taps =
      AlignParameter(layer.input(1), {groups, columns, tap_count, depth}, storage, planner);
  const View weights =
      ReshapeOrCopy(taps, {groups, columns, tap_count * taps.shape.back()}, planner);
  LayerOperands operands = {.input = input, .weights = weights, .window = window};
  if (storage == StorageType::kInt8) {
    operands.zero_points =
        AlignParameter(layer.input(4), {groups, depth}, StorageType::kUint8, planner);
  }
  return operands;
}

}  // namespace catamount::gpu
