// Convolution and pooling.
#include "formats/layers/windows.h"

#include <functional>
#include <limits>

#include "formats/layers/layout.h"
#include "formats/layers/sampling.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {
namespace {

using enum op::Binary::Kind;
using op::Window;
using op::WindowAxis;

enum class AutoPad : uint8_t { kNone, kValid, kSameUpper, kSameLower };

AutoPad ReadAutoPad(NodeContext& node) {
  using enum AutoPad;
  return node.GetEnum<AutoPad>("auto_pad", {{"NOTSET", kNone},
                                            {"", kNone},
                                            {"VALID", kValid},
                                            {"SAME_UPPER", kSameUpper},
                                            {"SAME_LOWER", kSameLower}});
}

/// Reads an attribute with `count` entries, which default to `default_value`.
Shape ReadPerAxis(NodeContext& node, std::string_view name, size_t count, int64_t default_value) {
  const Shape values = node.GetInts(name);
  Check(values.empty() || values.size() == count, "'{}' must have {} entries, but has {}", name,
        count, values.size());
  return values.empty() ? Shape(count, default_value) : values;
}

/// Reads the window over the channels-first `x`, with explicit padding only.
Window ReadWindow(NodeContext& node, Value x, const Shape& kernel) {
  CheckFloat(x.type(), 3);
  const size_t count = kernel.size();
  CheckRank(x.type(), count + 2);
  const Shape strides = ReadPerAxis(node, "strides", count, 1);
  const Shape dilations = ReadPerAxis(node, "dilations", count, 1);
  Shape pads = ReadPerAxis(node, "pads", 2 * count, 0);
  if (ReadAutoPad(node) != AutoPad::kNone) pads.assign(2 * count, 0);
  Window window;
  for (size_t axis = 0; axis < count; ++axis) {
    window.push_back(
        {kernel[axis], strides[axis], dilations[axis], pads[axis], pads[count + axis]});
  }
  CheckWindow(window, x.type());
  return window;
}

/// Splits `total` between the two ends. Only SAME_UPPER puts the odd element at the end.
void SplitPadding(WindowAxis& axis, const Dim& total, AutoPad mode) {
  axis.before = mode == AutoPad::kSameUpper ? FloorDiv(total, 2) : CeilDiv(total, 2);
  axis.after = total - axis.before;
}

/// Reads the window of a convolution or pool, and resolves SAME padding.
Window ReadPaddedWindow(NodeContext& node, Value x, const Shape& kernel) {
  Window window = ReadWindow(node, x, kernel);
  const AutoPad mode = ReadAutoPad(node);
  for (size_t i = 0; i < window.size() && mode >= AutoPad::kSameUpper; ++i) {
    SplitPadding(window[i], layers::ComputeSamePadding(window[i], x.dims()[i + 2]), mode);
  }
  return window;
}

Shape ReadKernelShape(NodeContext& node, Value weights) {
  CheckFloat(weights.type(), 3);
  const Shape kernel = ToShape({weights.dims().begin() + 2, weights.dims().end()});
  const Shape declared = node.GetInts("kernel_shape", kernel);
  Check(declared == kernel, "kernel_shape is {}, but the weights are {}", ToString(declared),
        ToString(weights.type()));
  return kernel;
}

op::Pool ReadPool(NodeContext& node, op::Pool::Kind kind) {
  return {kind, ReadPaddedWindow(node, node.GetInput(0), node.GetAttribute<Shape>("kernel_shape")),
          node.GetBool("ceil_mode")};
}

Dims GetSpatialDims(Value x) { return {x.dims().begin() + 2, x.dims().end()}; }

Dims ComputeOutputDims(const Window& window, Dims dims) {
  for (size_t i = 0; i < window.size(); ++i) dims[i] = window[i].ComputeOutputLength(dims[i]);
  return dims;
}

/// Returns the offset into `x` of the first maximum of each window. `y` holds the maxima.
Value ComputeMaxIndices(Builder& b, const Window& window, Value x, Value y, bool column_major) {
  const Dims lengths = GetSpatialDims(x);
  const Value planes = layers::Flatten(b, x, 2);
  const op::Pad pad{
      .before = {0, 0}, .after = {0, 1}, .value = -std::numeric_limits<double>::infinity()};
  const Value offsets = layers::ComputeTapOffsets(b, window, GetSpatialDims(y), lengths);
  const Value taps = b.Add(op::Gather{1}, {b.Add(pad, {planes}), offsets});
  Value best =
      b.Add(op::GatherElements{1}, {InsertAxis(b, offsets, 0), b.Add(op::ArgReduce{1}, {taps})});
  if (column_major) {
    const Axes axes = MakeAxisRange(0, x.rank() - 2);
    const Value order =
        b.Reshape(b.Add(op::Iota{planes.dims()[1]}), {lengths.rbegin(), lengths.rend()});
    const Value table =
        b.Reshape(b.Transpose(order, {axes.rbegin(), axes.rend()}), {planes.dims()[1]});
    best = b.Add(op::Gather{0}, {table, best});
  }
  const Value starts =
      b.Binary(kMul, IotaAlong(b, planes.dims()[0], 0, 3), MakeScalar(b, planes.dims()[1]));
  return b.Reshape(b.Binary(kAdd, best, starts), y.dims());
}

/// (sum(|x|^p))^(1/p)
Value BuildLpNorm(NodeContext& node, Builder& b, const std::function<Value(Value)>& sum) {
  const auto p = static_cast<double>(node.GetInt("p", 2));
  Check(p > 0, "p must be positive, but is {}", p);
  return b.Binary(kPow, sum(b.Binary(kPow, b.Unary(op::Unary::Kind::kAbs, node.GetInput(0)), p)),
                  1 / p);
}

}  // namespace

Value Conv(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Value weights = node.GetInput(1);
  const op::Conv conv{ReadPaddedWindow(node, x, ReadKernelShape(node, weights)),
                      node.GetInt("group", 1)};
  return layers::Conv(b, conv, x, weights, node.GetOptionalInput(2));
}

Value ConvTranspose(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  op::ConvTranspose conv{ReadWindow(node, x, ReadKernelShape(node, node.GetInput(1))),
                         node.GetInt("group", 1)};
  const size_t count = conv.window.size();
  conv.output_padding = ToDims(ReadPerAxis(node, "output_padding", count, 0));

  // The padding may be derived from the requested output shape.
  const AutoPad mode = ReadAutoPad(node);
  Shape lengths = node.GetInts("output_shape");
  if (lengths.size() == count + 2) lengths.erase(lengths.begin(), lengths.begin() + 2);
  Check(lengths.empty() || lengths.size() == count,
        "'output_shape' must have {} entries, but has {}", count, lengths.size());
  for (size_t i = 0; i < count && (!lengths.empty() || mode >= AutoPad::kSameUpper); ++i) {
    WindowAxis& axis = conv.window[i];
    const Dim& from = x.dims()[i + 2];
    const Dim to = lengths.empty() ? from * axis.stride : lengths[i];
    const Dim excess = (from - 1) * axis.stride + axis.span() + conv.output_padding[i] - to;
    SplitPadding(axis, Max(excess, 0), mode);
    conv.output_padding[i] = conv.output_padding[i] + Max(-excess, 0);
  }
  return layers::ConvTranspose(b, conv, x, node.GetInput(1), node.GetOptionalInput(2));
}

Value MaxPool(NodeContext& node, Builder& b) {
  const op::Pool pool = ReadPool(node, op::Pool::Kind::kMax);
  const Value y = layers::Pool(b, pool, node.GetInput(0));
  const bool column_major = node.GetBool("storage_order");
  if (node.output_count() > 1)
    node.SetOutput(1, ComputeMaxIndices(b, pool.window, node.GetInput(0), y, column_major));
  return y;
}

Value AveragePool(NodeContext& node, Builder& b) {
  using enum op::Pool::Kind;
  return layers::Pool(b, ReadPool(node, node.GetBool("count_include_pad") ? kPaddedMean : kMean),
                      node.GetInput(0));
}

Value LpPool(NodeContext& node, Builder& b) {
  return BuildLpNorm(node, b, [&](Value x) {
    op::Pool pool = ReadPool(node, op::Pool::Kind::kPaddedMean);
    // With the ceil_mode overhang as padding, every window divides by the full tap count.
    const Dims positions = GetSpatialDims(layers::Pool(b, pool, x));
    double taps = 1;
    for (size_t i = 0; i < positions.size(); ++i) {
      WindowAxis& axis = pool.window[i];
      const Dim covered = (positions[i] - 1) * axis.stride + axis.span();
      axis.after = Max(covered - x.dims()[i + 2] - axis.before, 0);
      taps *= static_cast<double>(axis.size);
    }
    pool.ceil_mode = false;
    return ScaleBy(b, layers::Pool(b, pool, x), taps);
  });
}

Value GlobalLpPool(NodeContext& node, Builder& b) {
  return BuildLpNorm(node, b,
                     [&](Value x) { return layers::GlobalPool(b, op::Reduce::Kind::kSum, x); });
}

Value MaxUnpool(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Window window = ReadWindow(node, x, node.GetAttribute<Shape>("kernel_shape"));
  Dims dims = x.dims();
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowAxis& axis = window[i];
    dims[i + 2] = (dims[i + 2] - 1) * axis.stride + axis.size - axis.before - axis.after;
  }
  if (node.HasInput(2)) dims = node.GetInputCounts(b, 2);
  const Dims count = {ComputeProduct(x.dims())};
  const Value zeros = MakeFull(b, 0, {ComputeProduct(dims)});
  return b.Reshape(
      b.Add(op::Scatter{}, {zeros, b.Reshape(node.GetInput(1), count), b.Reshape(x, count)}), dims);
}

Value Col2Im(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 3);
  const Dims lengths = node.GetInputCounts(b, 1);
  const Dims kernel = node.GetInputDims(2);
  Dims dims = {x.dims()[0], FloorDiv(x.dims()[1], ComputeProduct(kernel))};
  dims.insert(dims.end(), lengths.begin(), lengths.end());
  const Window window = ReadWindow(node, MakeFull(b, 0, dims), ToShape(kernel));
  const Dims positions = ComputeOutputDims(window, lengths);

  // One extra element absorbs the taps that fall in the padding.
  const Dim planes = dims[0] * dims[1];
  const Dim taps = ComputeProduct(kernel) *
                   UnifyDims(x.dims()[2], ComputeProduct(positions), "counts of blocks");
  const Value offsets =
      b.Reshape(layers::ComputeTapOffsets(b, window, positions, lengths), {1, taps});
  const Value sums = b.Add(op::Scatter{1, op::Scatter::Kind::kAdd},
                           {MakeFull(b, 0, {planes, ComputeProduct(lengths) + 1}), offsets,
                            b.Reshape(x, {planes, taps})});
  return b.Reshape(b.Slice(sums, 1, 0, ComputeProduct(lengths)), dims);
}

// Samples each tap into its own channel, which leaves a pointwise convolution.
Value DeformConv(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Value weights = node.GetInput(1);
  const Window window = ReadWindow(node, x, ReadKernelShape(node, weights));
  const int count = x.rank() - 2;
  const int64_t groups = node.GetInt("offset_group", 1);
  Check(groups >= 1, "offset_group must be at least 1, but is {}", groups);
  const Dim images = x.dims()[0] * groups;
  const Dim depth = FloorDiv(x.dims()[1], groups);
  const Dims kernel = GetSpatialDims(weights);
  const Dim taps = ComputeProduct(kernel);
  const Dims positions = ComputeOutputDims(window, GetSpatialDims(x));
  const Dim area = ComputeProduct(positions);
  const auto concat = [](Dims first, const Dims& rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return first;
  };

  const Value offsets = b.Reshape(node.GetInput(2), {images, taps, count, area});
  std::vector<Value> coordinates;
  for (int i = 0; i < count; ++i) {
    const Value shift =
        b.Reshape(b.Slice(offsets, 2, i, 1), concat(concat({images}, kernel), positions));
    const Value regular =
        b.Cast(layers::ComputeTapCoordinates(b, window, positions, i), DType::kFloat32);
    coordinates.push_back(b.Reshape(b.Binary(kAdd, shift, regular), {images, taps * area}));
  }
  const Value grouped = b.Reshape(x, concat({images, depth}, GetSpatialDims(x)));
  Value samples = layers::Sample(b, {}, b.ToChannelsLast(grouped), coordinates);
  if (node.HasInput(4))
    samples = b.Binary(kMul, samples, b.Reshape(node.GetInput(4), {images, taps * area, 1}));

  const Value columns = b.Transpose(b.Reshape(samples, {images, taps, area, depth}), {0, 3, 1, 2});
  const Dims filters = concat({weights.dims()[0], weights.dims()[1] * taps}, Dims(count, 1));
  return layers::Conv(b, {Window(count), node.GetInt("group", 1)},
                      b.Reshape(columns, concat({x.dims()[0], x.dims()[1] * taps}, positions)),
                      b.Reshape(weights, filters), node.GetOptionalInput(3));
}

}  // namespace catamount::onnx::lower
