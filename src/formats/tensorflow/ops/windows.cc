// Convolution and pooling.
#include "formats/layers/windows.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/data_format.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {
namespace {

/// Returns the spatial elements of a list that has one element for each of `rank` axes. The batch
/// and channel elements must be `neutral`.
Shape GetSpatialElements(Shape elements, std::string_view name, const DataFormat& format, int rank,
                         int64_t neutral) {
  if (elements.empty()) elements.assign(rank, neutral);
  Check(std::ssize(elements) == rank, "'{}' must have {} elements, but has {}", name, rank,
        elements.size());
  const int channels = format.GetChannelAxis(rank);
  Check(elements[0] == neutral && elements[channels] == neutral,
        "'{}' along the batch or the channels is not supported", name);
  elements.erase(elements.begin() + channels);
  elements.erase(elements.begin());
  return elements;
}

/// Returns the window of `kernel` over the channels-last `input`.
op::Window ReadWindow(NodeContext& node, const TensorType& input, const Shape& kernel,
                      const Shape& all_strides) {
  const DataFormat format(node);
  CheckRank(input, kernel.size() + 2);
  const int rank = input.rank();
  const Shape strides = GetSpatialElements(all_strides, "strides", format, rank, 1);
  const Shape dilations =
      GetSpatialElements(node.GetInts("dilations"), "dilations", format, rank, 1);
  const Shape paddings = node.GetInts("explicit_paddings");
  std::array<Shape, 2> ends;
  for (size_t i = 0; i < paddings.size(); ++i) ends[i % 2].push_back(paddings[i]);
  for (Shape& end : ends) end = GetSpatialElements(end, "explicit_paddings", format, rank, 0);

  op::Window window;
  for (size_t i = 0; i < kernel.size(); ++i) {
    window.push_back({kernel[i], strides[i], dilations[i], ends[0][i], ends[1][i]});
  }
  CheckWindow(window, input);
  const std::string padding = node.GetString("padding");
  Check(padding == "EXPLICIT" || (paddings.empty() && (padding == "SAME" || padding == "VALID")),
        "the padding '{}' is not supported", padding);
  for (size_t i = 0; i < window.size() && padding == "SAME"; ++i) {
    const Dim total = layers::ComputeSamePadding(window[i], input.dims[i + 1]);
    window[i].before = FloorDiv(total, 2);
    window[i].after = total - window[i].before;
  }
  return window;
}

/// Returns the window of `filter`, whose shape is [kernel..., input channels / groups, outputs].
op::Window ReadFilterWindow(NodeContext& node, const TensorType& input, Value filter) {
  node.IgnoreAttribute("use_cudnn_on_gpu");
  CheckFloat(filter.type(), 4);
  const Shape kernel = ToShape({filter.dims().begin(), filter.dims().end() - 2});
  return ReadWindow(node, input, kernel, node.GetInts("strides"));
}

/// Returns `x`, `filter` with `output_axis` moved to the front, and a zero bias.
std::vector<Value> BuildConvOperands(Builder& b, Value x, Value filter, int output_axis) {
  Axes others = MakeAxisRange(0, filter.rank());
  std::erase(others, output_axis);
  const Value weights = b.Add(op::Transpose::MoveAxesLast(others, filter.rank()), {filter});
  return {x, weights, MakeFull(b, 0, {weights.dims()[0]})};
}

}  // namespace

Value Conv(NodeContext& node, Builder& b, bool depthwise) {
  const DataFormat format(node);
  const Value x = format.ToChannelsLast(b, node.GetInput(0));
  Value filter = node.GetInput(1);
  const op::Window window = ReadFilterWindow(node, x.type(), filter);
  const int last = filter.rank() - 1;
  const int64_t channels_per_group = filter.dims()[last - 1].number();
  int64_t groups = 1;
  if (depthwise) {
    // The filter's shape is [kernel..., input channels, channel multiplier].
    groups = channels_per_group;
    Dims dims = filter.dims();
    dims[last] = dims[last] * groups;
    dims[last - 1] = 1;
    filter = b.Reshape(filter, dims);
  } else if (x.dims().back().is_number()) {
    groups = Max(FloorDiv(x.dims().back(), channels_per_group), 1).number();
  }
  const Value y = b.Add(op::Conv{window, groups}, BuildConvOperands(b, x, filter, last));
  return format.FromChannelsLast(b, y);
}

// The attributes describe the forward convolution, which maps the result to input 2.
Value ConvTranspose(NodeContext& node, Builder& b) {
  const DataFormat format(node);
  const Value filter = node.GetInput(1);
  const Value x = format.ToChannelsLast(b, node.GetInput(2));
  TensorType result{.dims = node.GetInputDims(0)};
  CheckFloat(x.type(), 4);
  CheckRank(result, x.rank());
  result.dims =
      op::Transpose::MoveAxesLast({format.GetChannelAxis(x.rank())}, x.rank()).Apply(result.dims);
  op::ConvTranspose conv{ReadFilterWindow(node, result, filter)};
  for (size_t i = 0; i < conv.window.size(); ++i) {
    const op::WindowAxis& axis = conv.window[i];
    const Dim covered = (x.dims()[i + 1] - 1) * axis.stride + axis.span();
    conv.output_padding.push_back(result.dims[i + 1] + axis.before + axis.after - covered);
  }
  const Value y = b.Add(conv, BuildConvOperands(b, x, filter, filter.rank() - 2));
  UnifyDims(y.dims().back(), result.dims.back(), "channels of the filter and of the result");
  return format.FromChannelsLast(b, y);
}

Value Pool(NodeContext& node, Builder& b, op::Pool::Kind kind) {
  const DataFormat format(node);
  const Value x = format.ToChannelsLast(b, node.GetInput(0));
  CheckFloat(x.type(), 4);
  // MaxPoolV2 has these as inputs.
  const Shape sizes = node.HasInput(1) ? ToShape(node.GetInputDims(1)) : node.GetInts("ksize");
  const Shape strides = node.HasInput(2) ? ToShape(node.GetInputDims(2)) : node.GetInts("strides");
  const Shape kernel = GetSpatialElements(sizes, "ksize", format, x.rank(), 1);
  const op::Pool pool{kind, ReadWindow(node, x.type(), kernel, strides)};
  return format.FromChannelsLast(b, b.Add(pool, {x}));
}

}  // namespace catamount::tensorflow::lower
