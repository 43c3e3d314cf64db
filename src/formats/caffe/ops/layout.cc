// Layers that copy, reshape, slice or concatenate blobs, and layers that produce constants.
#include "formats/layers/layout.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "formats/caffe/data_layers.h"
#include "formats/caffe/node_context.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

Tops Identity(NodeContext& node, Builder& /*b*/) {
  return Tops(node.spec().top_size(), node.GetInput(0));
}

/// Reshapes `x`, replacing its dimensions [begin, end) with `middle`.
Value ReplaceDims(Builder& b, Value x, int64_t begin, int64_t end, const Dims& middle) {
  Dims dims = x.dims();
  dims.insert(dims.erase(dims.begin() + begin, dims.begin() + end), middle.begin(), middle.end());
  return layers::Reshape(b, x, dims);
}

Tops Flatten(NodeContext& node, Builder& b) {
  const schema::Flatten& param = node.spec().flatten_param();
  const Value x = node.GetInput(0);
  const int begin = ResolveAxis(param.axis(), x.rank());
  const int end = ResolveAxis(param.end_axis(), x.rank()) + 1;
  Check(begin <= end, "end_axis {} precedes axis {}", end - 1, begin);
  return {ReplaceDims(b, x, begin, end,
                      {ComputeProduct(std::span(x.dims()).subspan(begin, end - begin))})};
}

Tops Reshape(NodeContext& node, Builder& b) {
  const schema::Reshape& param = node.spec().reshape_param();
  const Value x = node.GetInput(0);
  const int64_t begin = ResolveAxis(param.axis(), x.rank() + 1);
  const int64_t end = param.num_axes() == -1 ? x.rank() : begin + param.num_axes();
  Check(end >= begin && end <= x.rank(), "num_axes {} from axis {} is invalid for rank {}",
        param.num_axes(), begin, x.rank());
  Dims middle;
  for (const int64_t length : param.shape().dim()) {
    middle.push_back(length == 0 ? x.dims()[ResolveAxis(begin + std::ssize(middle), x.rank())]
                                 : length);
  }
  // Converted models hard-code the batch size, which would mix samples at any other batch size.
  const std::optional<BatchSize>& batch = node.batch_size();
  if (batch && begin == 0 && end > 0 && !middle.empty() && middle[0] == batch->declared &&
      x.dims()[0] == batch->actual) {
    middle[0] = batch->actual;
  }
  return {ReplaceDims(b, x, begin, end, middle)};
}

Tops Permute(NodeContext& node, Builder& b) {
  const auto& leading_axes = node.spec().permute_param().order();
  const Value x = node.GetInput(0);
  Axes order = ResolveAxes(ToDims(Shape(leading_axes.begin(), leading_axes.end())), x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(order, axis) == 0) order.push_back(axis);
  }
  return {b.Transpose(x, order)};
}

Tops ShuffleChannel(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  CheckRank(x.type(), 4);
  const int64_t groups = node.spec().shuffle_channel_param().group();
  const int64_t channels = x.dims()[1].number();
  Check(groups >= 1 && channels % groups == 0, "{} channels cannot be divided into {} groups",
        channels, groups);
  const Value grouped = ReplaceDims(b, x, 1, 2, {groups, channels / groups});
  return {b.Reshape(b.Transpose(grouped, {0, 2, 1, 3, 4}), x.dims())};
}

Tops Concat(NodeContext& node, Builder& b) {
  const schema::Concat& param = node.spec().concat_param();
  const int64_t axis = param.has_concat_dim() ? int64_t{param.concat_dim()} : param.axis();
  return {b.Add(op::Concat{ResolveAxis(axis, node.GetInput(0).rank())}, node.GetInputs())};
}

Tops Slice(NodeContext& node, Builder& b) {
  const schema::Slice& param = node.spec().slice_param();
  const Value x = node.GetInput(0);
  const int axis =
      ResolveAxis(param.has_slice_dim() ? int64_t{param.slice_dim()} : param.axis(), x.rank());
  const Dim& length = x.dims()[axis];
  const int count = node.spec().top_size();
  if (param.slice_point().empty())
    return layers::Split(b, x, axis, Dims(count, FloorDiv(length, count)));
  Check(param.slice_point_size() == count - 1, "got {} values of slice_point for {} tops",
        param.slice_point_size(), count);
  Dims lengths;
  int64_t start = 0;
  for (const int64_t point : param.slice_point()) {
    Check(point > start, "slice_point {} must be greater than {}", point, start);
    lengths.emplace_back(point - start);
    start = point;
  }
  lengths.push_back(length - start);
  return layers::Split(b, x, axis, lengths);
}

Tops Crop(NodeContext& node, Builder& b) {
  const schema::Crop& param = node.spec().crop_param();
  Value x = node.GetInput(0);
  CheckRank(node.GetInput(1).type(), x.rank());
  const int first = ResolveAxis(param.axis(), x.rank());
  Shape offsets(param.offset().begin(), param.offset().end());
  if (offsets.size() <= 1) offsets.resize(x.rank() - first, offsets.empty() ? 0 : param.offset(0));
  Check(std::ssize(offsets) == x.rank() - first, "got {} values of offset for {} axes",
        offsets.size(), x.rank() - first);
  for (int axis = first; axis < x.rank(); ++axis) {
    x = b.Slice(x, axis, offsets[axis - first], node.GetInput(1).dims()[axis]);
  }
  return {x};
}

Tops Tile(NodeContext& node, Builder& b) {
  const schema::Tile& param = node.spec().tile_param();
  Check(param.tiles() >= 1, "'tiles' must be positive");
  Dims repeats(node.GetInput(0).rank(), 1);
  repeats[ResolveAxis(param.axis(), node.GetInput(0).rank())] = param.tiles();
  return {layers::Tile(b, node.GetInput(0), repeats)};
}

Tops Parameter(NodeContext& node, Builder& b) {
  const auto& shapes = node.spec().parameter_param().shape();
  Check(shapes.size() == 1, "expected one shape in parameter_param, but got {}", shapes.size());
  return {node.ReadBlob(b, ToDims(Shape(shapes[0].dim().begin(), shapes[0].dim().end())))};
}

Tops DummyData(NodeContext& node, Builder& b) {
  const schema::DummyData& param = node.spec().dummy_data_param();
  Tops tops;
  for (int i = 0; i < node.spec().top_size(); ++i) {
    const int index = std::min(i, param.data_filler_size() - 1);
    const schema::Filler filler = index < 0 ? schema::Filler() : param.data_filler(index);
    Check(filler.type() == "constant", "the filler type '{}' is not supported", filler.type());
    tops.push_back(MakeFull(b, filler.value(), ToDims(GetDummyShape(param, i))));
  }
  return tops;
}

}  // namespace

std::span<const LayerLowering> GetLayoutLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"Concat", Concat, 1, LayerLowering::kUnlimited},
      {"Crop", Crop, 2},
      {"Dropout", Identity},
      {"DummyData", DummyData, 0},
      {"Flatten", Flatten},
      {"Parameter", Parameter, 0},
      {"Permute", Permute},
      {"Reshape", Reshape},
      {"ShuffleChannel", ShuffleChannel},
      {"Slice", Slice},
      {"Split", Identity},
      {"Tile", Tile},
  });
  return kTable;
}

}  // namespace catamount::caffe
