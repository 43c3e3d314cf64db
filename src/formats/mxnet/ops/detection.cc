// Anchors, box decoding and non-maximum suppression.
#include <cmath>
#include <limits>

#include "formats/boxes.h"
#include "formats/layers/arithmetic.h"
#include "formats/layers/indexing.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Whether the attribute `name` selects the center format for boxes, instead of the corner format.
bool IsCenterFormat(NodeContext& node, std::string_view name, bool default_value = false) {
  return node.HasAttribute(name) ? node.GetEnum<bool>(name, {{"corner", false}, {"center", true}})
                                 : default_value;
}

Value BuildVector(Builder& b, const std::vector<float>& values) {
  return b.Constant(Tensor::Of<float>({std::ssize(values)}, values));
}

Value ClipToImage(Builder& b, Value boxes) { return b.Add(op::Clamp{0, 1}, {boxes}); }

/// Converts the boxes at column `start` of `rows` to the other format. MXNet skips a row whose
/// first coordinate is negative, because it treats that row as empty.
Value ConvertBoxColumns(Builder& b, Value rows, int64_t start, bool to_centers) {
  const int axis = rows.rank() - 1;
  const Value boxes = b.Slice(rows, axis, start, 4);
  const Value converted =
      to_centers ? ConvertCornersToCenters(b, boxes) : ConvertCentersToCorners(b, boxes);
  const Value is_empty = b.Binary(op::Binary::Kind::kLess, b.Slice(boxes, axis, 0, 1), 0);
  return layers::Concat(b,
                        {b.Slice(rows, axis, 0, start), b.Select(is_empty, boxes, converted),
                         layers::Slice(b, rows, axis, start + 4, layers::kMaxSliceBound)},
                        axis);
}

/// Returns the centers of `count` cells along one axis, normalized to [0, 1].
Value ComputeCellCenters(Builder& b, int64_t count, float step, float offset) {
  const Value cells = b.Cast(b.Add(op::Iota{count}), DType::kFloat32);
  return ScaleBy(b, b.Binary(op::Binary::Kind::kAdd, cells, offset),
                 step > 0 ? step : 1 / static_cast<float>(count));
}

}  // namespace

using enum op::Binary::Kind;

Value BoxNms(NodeContext& node, Builder& b) {
  const Value all_rows = node.GetInput(0);
  CheckFloat(all_rows.type(), 2);
  const Dim& row_count = all_rows.dims()[all_rows.rank() - 2];
  const int64_t topk = node.GetInt("topk", -1);
  const int64_t id_index = node.GetInt("id_index", -1);
  const int64_t start = node.GetInt("coord_start", 2);
  const double background = node.GetDouble("background_id", -1);
  Check(topk != 0, "topk must not be 0");

  const Value scores = GetColumn(b, all_rows, node.GetInt("score_index", 1));
  Value valid = b.Binary(kLess, b.Scalar(node.GetFloat("valid_thresh", 0)), scores);
  if (id_index >= 0) {
    const Value ids = GetColumn(b, all_rows, id_index);
    valid = b.Binary(kMin, valid, layers::NotEqual(b, ids, b.Scalar(background)));
  }
  const Value order =
      SelectTopIndices(b, scores, valid, topk < 0 ? row_count : Min(topk, row_count));
  Value rows = GatherRows(b, all_rows, order);

  const bool is_center_format = IsCenterFormat(node, "in_format");
  const Value boxes = b.Slice(rows, rows.rank() - 1, start, 4);
  const Value corners = is_center_format ? ConvertCentersToCorners(b, boxes) : boxes;
  const Value classes = node.GetBool("force_suppress") || id_index < 0
                            ? MakeFull(b, 0, order.dims())
                            : GetColumn(b, rows, id_index);
  const Value kept = b.Add(op::NonMaxSuppression{node.GetFloat("overlap_thresh", 0.5F)},
                           {corners, classes, GatherRows(b, valid, order)});
  if (IsCenterFormat(node, "out_format") != is_center_format)
    rows = ConvertBoxColumns(b, rows, start, !is_center_format);
  return CompactRows(b, rows, kept, row_count, -1);
}

Value BoxDecode(NodeContext& node, Builder& b) {
  const Value deviations = BuildVector(b, {node.GetFloat("std0", 1), node.GetFloat("std1", 1),
                                           node.GetFloat("std2", 1), node.GetFloat("std3", 1)});
  const Value anchors = IsCenterFormat(node, "format", true)
                            ? node.GetInput(1)
                            : ConvertCornersToCenters(b, node.GetInput(1));
  const float clip = node.GetFloat("clip", -1);
  return DecodeBoxes(b, b.Binary(kMul, node.GetInput(0), deviations), anchors,
                     clip > 0 ? clip : std::numeric_limits<float>::infinity());
}

Value MultiBoxPrior(NodeContext& node, Builder& b) {
  CheckRank(node.GetInput(0).type(), 4);
  const int64_t height = node.GetInput(0).dims()[2].number();
  const int64_t width = node.GetInput(0).dims()[3].number();
  const std::vector<float> sizes = node.GetFloats("sizes", {1});
  const std::vector<float> ratios = node.GetFloats("ratios", {1});
  const std::vector<float> steps = node.GetFloats("steps", {-1, -1});
  const std::vector<float> offsets = node.GetFloats("offsets", {0.5, 0.5});
  Check(steps.size() == 2 && offsets.size() == 2, "steps and offsets must have 2 elements");

  // Every size with the first ratio, followed by the first size with every other ratio.
  std::vector<float> corner_offsets;
  const auto add_anchor = [&](float size, float ratio) {
    const float aspect = static_cast<float>(height) / static_cast<float>(width);
    const float half_width = size * aspect * std::sqrt(ratio) / 2;
    const float half_height = size / std::sqrt(ratio) / 2;
    corner_offsets.insert(corner_offsets.end(),
                          {-half_width, -half_height, half_width, half_height});
  };
  for (const float size : sizes) add_anchor(size, ratios[0]);
  for (size_t i = 1; i < ratios.size(); ++i) add_anchor(sizes[0], ratios[i]);

  const Value xs = b.Reshape(ComputeCellCenters(b, width, steps[1], offsets[1]), {width, 1, 1});
  const Value ys =
      b.Reshape(ComputeCellCenters(b, height, steps[0], offsets[0]), {height, 1, 1, 1});
  const Value is_x = b.Cast(BuildVector(b, {1, 0, 1, 0}), DType::kBool);
  const Value centers = b.Select(is_x, xs, ys);
  const Value corners =
      b.Binary(kAdd, centers, layers::Reshape(b, BuildVector(b, corner_offsets), {-1, 4}));
  const Value anchors = layers::Reshape(b, corners, {1, -1, 4});
  return node.GetBool("clip") ? ClipToImage(b, anchors) : anchors;
}

Value MultiBoxDetection(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("background_id");  // MXNet always uses class 0.
  CheckRank(node.GetInput(0).type(), 3);
  const Dims& dims = node.GetInput(0).dims();  // [batch, classes, anchors]
  const Value foreground = b.Slice(node.GetInput(0), 1, 1, dims[1] - 1);
  const Value scores =
      DropAxes(b, b.Add(op::Reduce{op::Reduce::Kind::kMax, {1}}, {foreground}), {1});
  const Value ids =
      b.Cast(DropAxes(b, b.Add(op::ArgReduce{1}, {foreground}), {1}), DType::kFloat32);
  const Value valid = b.Binary(kLessEqual, b.Scalar(node.GetFloat("threshold", 0.01F)), scores);

  const Value variances = BuildVector(b, node.GetFloats("variances", {0.1F, 0.1F, 0.2F, 0.2F}));
  const Value offsets =
      b.Binary(kMul, b.Reshape(node.GetInput(1), {dims[0], dims[2], 4}), variances);
  Value boxes = DecodeBoxes(b, offsets, ConvertCornersToCenters(b, node.GetInput(2)));
  if (node.GetBool("clip", true)) boxes = ClipToImage(b, boxes);
  const Value all_rows = ConcatColumns(b, {ids, scores}, boxes);

  const float iou_threshold = node.GetFloat("nms_threshold", 0.5F);
  const int64_t topk = node.GetInt("nms_topk", -1);
  const bool is_class_agnostic = node.GetBool("force_suppress");
  if (iou_threshold <= 0 || iou_threshold > 1) return CompactRows(b, all_rows, valid, dims[2], -1);
  const Value order = SelectTopIndices(b, scores, valid, topk > 0 ? Min(topk, dims[2]) : dims[2]);
  const Value rows = GatherRows(b, all_rows, order);
  const Value candidates = GatherRows(b, valid, order);
  const Value classes = GetColumn(b, rows, 0);
  const Value corners = b.Slice(rows, 2, 2, 4);
  // An IoU equal to the threshold also suppresses. A suppressed box is kept, with class -1.
  const Value kept = b.Add(op::NonMaxSuppression{std::nextafter(iou_threshold, 0.0F)},
                           {corners, ScaleBy(b, classes, is_class_agnostic ? 0 : 1), candidates});
  const Value marked =
      ConcatColumns(b, {b.Select(kept, classes, b.Scalar(-1)), GetColumn(b, rows, 1)}, corners);
  return CompactRows(b, marked, candidates, dims[2], -1);
}

}  // namespace catamount::mxnet::lower
