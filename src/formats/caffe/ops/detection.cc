// SSD's PriorBox and DetectionOutput layers.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/check.h"
#include "base/shape.h"
#include "formats/boxes.h"
#include "formats/caffe/node_context.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

using enum op::Binary::Kind;

/// An (x, y) pair.
using Pair = std::array<double, 2>;

/// Returns the distinct aspect ratios other than 1.
std::vector<float> GetAspectRatios(const schema::PriorBox& param) {
  std::vector<float> ratios = {1};
  for (const float ratio : param.aspect_ratio()) {
    if (std::ranges::any_of(ratios, [&](float seen) { return std::abs(ratio - seen) < 1e-6; }))
      continue;
    ratios.push_back(ratio);
    if (param.flip()) ratios.push_back(1 / ratio);
  }
  return {ratios.begin() + 1, ratios.end()};
}

/// Returns the width and height of each box of one cell. Caffe truncates the sizes to integers.
std::vector<Pair> ComputeBoxSizes(const schema::PriorBox& param) {
  constexpr int kMaxValueCount = 256;
  Check(param.min_size_size() >= 1 && param.min_size_size() <= kMaxValueCount &&
            param.aspect_ratio_size() <= kMaxValueCount,
        "expected 1 to {0} values of min_size, and at most {0} of aspect_ratio", kMaxValueCount);
  Check(param.max_size().empty() || param.max_size_size() == param.min_size_size(),
        "expected one max_size per min_size, or none");
  const std::vector<float> ratios = GetAspectRatios(param);
  std::vector<Pair> sizes;
  for (int i = 0; i < param.min_size_size(); ++i) {
    const double side = std::trunc(param.min_size(i));
    sizes.push_back({side, side});
    if (!param.max_size().empty()) {
      const double larger = std::sqrt(side * std::trunc(param.max_size(i)));
      sizes.push_back({larger, larger});
    }
    for (const double ratio : ratios)
      sizes.push_back({side * std::sqrt(ratio), side / std::sqrt(ratio)});
  }
  return sizes;
}

/// Returns `per_axis` if it is set, else `shared` for both axes if that is set, else `fallback`.
Pair SelectPair(const Pair& per_axis, double shared, const Pair& fallback) {
  if (per_axis[0] > 0 && per_axis[1] > 0) return per_axis;
  return shared > 0 ? Pair{shared, shared} : fallback;
}

Pair ToWidthAndHeight(const Shape& shape) {
  return {static_cast<double>(shape[1]), static_cast<double>(shape[0])};
}

/// Returns SSD's prior boxes for a feature map and its image, whose shapes are [height, width]. The
/// result is [1, 2, 4 * boxes]: the corners normalized by the image size, and then the variances.
Tensor ComputePriorBoxes(const schema::PriorBox& param, const Shape& map_shape,
                         const Shape& image_shape) {
  constexpr int64_t kMaxBoxCount = 1 << 22;
  const std::vector<Pair> sizes = ComputeBoxSizes(param);
  const int64_t box_count = CountElements({map_shape[0], map_shape[1], std::ssize(sizes)});
  Check(box_count <= kMaxBoxCount, "{} prior boxes exceed the limit of {}", box_count,
        kMaxBoxCount);
  const int variance_count = param.variance_size();
  Check(variance_count <= 1 || variance_count == 4,
        "expected 1 or 4 values of variance, but got {}", variance_count);
  const Pair map_size = ToWidthAndHeight(map_shape);
  const Pair image_size =
      SelectPair({static_cast<double>(param.img_w()), static_cast<double>(param.img_h())},
                 param.img_size(), ToWidthAndHeight(image_shape));
  const Pair step = SelectPair({param.step_w(), param.step_h()}, param.step(),
                               {image_size[0] / map_size[0], image_size[1] / map_size[1]});

  Tensor priors(DType::kFloat32, {1, 2, 4 * box_count});
  const std::span<float> values = priors.values<float>();
  for (int64_t i = 0; i < 4 * box_count; ++i) {
    const int64_t cell_index = i / 4 / std::ssize(sizes);
    const int64_t axis = i % 2;
    const int64_t cell = axis == 0 ? cell_index % map_shape[1] : cell_index / map_shape[1];
    const double corner_offset = sizes[i / 4 % sizes.size()][axis] / (i % 4 < 2 ? -2 : 2);
    const double corner =
        ((static_cast<double>(cell) + param.offset()) * step[axis] + corner_offset) /
        image_size[axis];
    values[i] = static_cast<float>(param.clip() ? std::clamp(corner, 0.0, 1.0) : corner);
    values[4 * box_count + i] =
        variance_count == 0 ? 0.1F : param.variance(static_cast<int>(i % variance_count));
  }
  return priors;
}

Tops PriorBox(NodeContext& node, Builder& b) {
  const auto get_spatial_shape = [](Value x) {
    CheckRank(x.type(), 4);
    return ToShape({x.dims()[2], x.dims()[3]});
  };
  return {b.Constant(ComputePriorBoxes(node.spec().prior_box_param(),
                                       get_spatial_shape(node.GetInput(0)),
                                       get_spatial_shape(node.GetInput(1))))};
}

/// Applies the offsets in bottom 0 to the priors in bottom 2. Returns corners of shape
/// [batch, 1 or classes, priors, 4].
Value DecodeCorners(NodeContext& node, Builder& b) {
  const schema::DetectionOutput& param = node.spec().detection_output_param();
  CheckFloat(node.GetInput(2).type(), 3);
  const Value priors_and_variances =
      layers::Reshape(b, b.Slice(node.GetInput(2), 0, 0, 1), {1, 2, -1, 4});
  const Value priors = b.Slice(priors_and_variances, 1, 0, 1);
  const int64_t location_class_count = param.share_location() ? 1 : param.num_classes();
  const Dims dims = {node.GetInput(0).dims()[0], priors.dims()[2], location_class_count, 4};
  Value offsets = b.Transpose(layers::Reshape(b, node.GetInput(0), dims), {0, 2, 1, 3});
  if (!param.variance_encoded_in_target())
    offsets = b.Binary(kMul, offsets, b.Slice(priors_and_variances, 1, 1, 1));

  if (param.code_type() == schema::DetectionOutput::CORNER) return b.Binary(kAdd, offsets, priors);
  const Value centers = ConvertCornersToCenters(b, priors);
  if (param.code_type() == schema::DetectionOutput::CENTER_SIZE)
    return DecodeBoxes(b, offsets, centers);
  const Value sizes = layers::Tile(b, b.Slice(centers, 3, 2, 2), {1, 1, 1, 2});
  return b.Binary(kAdd, b.Binary(kMul, offsets, sizes), priors);
}

/// Returns a float tensor of shape `dims` in which each element is its index along `axis`.
Value BuildIndexTensor(Builder& b, const Dims& dims, int axis) {
  Dims vector_dims(dims.size(), 1);
  vector_dims[axis] = dims[axis];
  const Value numbers = b.Cast(b.Add(op::Iota{dims[axis]}), DType::kFloat32);
  return layers::BroadcastToDims(b, b.Reshape(numbers, vector_dims), dims);
}

/// Rows [batch, n, 7] of sample index, class, score and corners, and a mask of the valid rows.
struct Detections {
  Value rows;
  Value kept;
};

/// Applies per-class non-maximum suppression. Rows are ordered by class, then by descending score.
Detections SuppressPerClass(NodeContext& node, Builder& b) {
  const schema::DetectionOutput& param = node.spec().detection_output_param();
  const schema::Nms& nms = param.nms_param();
  Check(nms.eta() == 1 || nms.nms_threshold() <= 0.5,
        "an adaptive threshold (eta) is not supported");
  const Value corners = DecodeCorners(node, b);
  const Dim batch = corners.dims()[0];
  const Dim priors = corners.dims()[2];
  const Value scores = TransposeMatrix(
      b, layers::Reshape(b, node.GetInput(1), {batch, priors, param.num_classes()}));
  const Value is_background = b.Binary(kEqual, BuildIndexTensor(b, {1, param.num_classes(), 1}, 1),
                                       param.background_label_id());
  const Value is_confident = b.Binary(kLess, b.Scalar(param.confidence_threshold()), scores);
  const Value candidates = b.Binary(kMin, is_confident, b.Binary(kEqual, is_background, 0));

  const Value top_indices =
      SelectTopIndices(b, scores, candidates, nms.top_k() < 0 ? priors : Min(priors, nms.top_k()));
  const Value boxes = GatherRows(b, corners, top_indices);
  const Value classes = BuildIndexTensor(b, top_indices.dims(), 1);
  const Value kept = b.Add(op::NonMaxSuppression{nms.nms_threshold(), param.keep_top_k()},
                           {boxes, classes, GatherRows(b, candidates, top_indices)});
  const Value rows = ConcatColumns(
      b, {BuildIndexTensor(b, top_indices.dims(), 0), classes, GatherRows(b, scores, top_indices)},
      boxes);
  return {layers::Reshape(b, rows, {batch, -1, 7}), layers::Flatten(b, kept, 1)};
}

/// Keeps the `count` highest-scoring detections of each sample, in their original order.
Detections KeepTopDetections(Builder& b, const Detections& all, const Dim& count) {
  const Value top_indices = SelectTopIndices(b, GetColumn(b, all.rows, 2), all.kept, count);
  const Value ascending =
      b.AddNode(op::TopK{1, count, false}, {b.Cast(top_indices, DType::kFloat32)}).result(1);
  const Value indices = GatherRows(b, top_indices, ascending);
  return {GatherRows(b, all.rows, indices), GatherRows(b, all.kept, indices)};
}

/// The output is [1, 1, detections, 7]. If the batch has no detection, each sample gets one row
/// with its index followed by -1s.
Tops DetectionOutput(NodeContext& node, Builder& b) {
  const schema::DetectionOutput& param = node.spec().detection_output_param();
  Check(param.num_classes() >= 1, "num_classes must be at least 1");
  CheckFloat(node.GetInput(0).type(), 2);
  Detections detections = SuppressPerClass(node, b);
  if (param.keep_top_k() >= 0)
    detections =
        KeepTopDetections(b, detections, Min(detections.kept.dims()[1], param.keep_top_k()));

  const Dim batch = detections.kept.dims()[0];
  const Value kept = layers::Reshape(b, detections.kept, {-1});
  const Value has_detection =
      b.Add(op::Reduce{op::Reduce::Kind::kMax, {0}}, {b.Cast(kept, DType::kFloat32)});
  const Value empty_rows = b.Add(op::Pad{.before = {0, 0}, .after = {0, 6}, .value = -1},
                                 {BuildIndexTensor(b, {batch, 1}, 0)});
  const Value rows =
      b.Add(op::Concat{0}, {layers::Reshape(b, detections.rows, {-1, 7}), empty_rows});
  const Value row_mask =
      b.Add(op::Concat{0},
            {kept, layers::BroadcastToDims(b, b.Binary(kEqual, has_detection, 0), {batch})});
  const Value indices = b.Add(op::NonZero{node.symbols().CreateName("detections")}, {row_mask});
  return {b.ExpandToRank(b.Add(op::Gather{0}, {rows, indices}), 4)};
}

}  // namespace

std::span<const LayerLowering> GetDetectionLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"DetectionOutput", DetectionOutput, 3},
      {"PriorBox", PriorBox, 2},
  });
  return kTable;
}

}  // namespace catamount::caffe
