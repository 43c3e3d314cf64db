#include "formats/boxes.h"

#include <cmath>
#include <utility>

#include "formats/lowering.h"
#include "formats/map_to_vector.h"

namespace catamount {
namespace {

using enum op::Binary::Kind;

/// Splits each box into its first two and its last two coordinates.
std::pair<Value, Value> SplitCoordinates(Builder& b, Value boxes) {
  CheckFloat(boxes.type(), 2);
  UnifyDims(boxes.dims().back(), 4, "coordinates of a box");
  const int axis = boxes.rank() - 1;
  return {b.Slice(boxes, axis, 0, 2), b.Slice(boxes, axis, 2, 2)};
}

Value ComputeCorners(Builder& b, Value center, Value size) {
  const Value half = ScaleBy(b, size, 0.5);
  return b.Add(op::Concat{center.rank() - 1},
               {b.Binary(kSub, center, half), b.Binary(kAdd, center, half)});
}

}  // namespace

Value ConvertCentersToCorners(Builder& b, Value centers) {
  const auto [center, size] = SplitCoordinates(b, centers);
  return ComputeCorners(b, center, size);
}

Value ConvertCornersToCenters(Builder& b, Value corners) {
  const auto [min, max] = SplitCoordinates(b, corners);
  return b.Add(op::Concat{corners.rank() - 1},
               {ScaleBy(b, b.Binary(kAdd, min, max), 0.5), b.Binary(kSub, max, min)});
}

Value DecodeBoxes(Builder& b, Value offsets, Value anchors, float max_log_scale) {
  const auto [center, size] = SplitCoordinates(b, anchors);
  auto [shift, log_scale] = SplitCoordinates(b, offsets);
  if (std::isfinite(max_log_scale)) log_scale = b.Binary(kMin, log_scale, max_log_scale);
  const Value decoded_center = b.Binary(kAdd, b.Binary(kMul, shift, size), center);
  return ComputeCorners(b, decoded_center,
                        b.Binary(kMul, b.Unary(op::Unary::Kind::kExp, log_scale), size));
}

Value GetColumn(Builder& b, Value rows, int64_t index) {
  const int axis = rows.rank() - 1;
  return DropAxes(b, b.Slice(rows, axis, index, 1), {axis});
}

Value ConcatColumns(Builder& b, const std::vector<Value>& columns, Value boxes) {
  auto parts = MapToVector(columns, [&](Value column) { return InsertAxis(b, column, -1); });
  parts.push_back(boxes);
  return b.Add(op::Concat{boxes.rank() - 1}, parts);
}

Value SelectTopIndices(Builder& b, Value scores, Value candidates, const Dim& count) {
  const Value keys =
      b.Select(candidates, scores, b.Scalar(-std::numeric_limits<double>::infinity()));
  return b.AddNode(op::TopK{keys.rank() - 1, count}, {keys}).result(1);
}

Value GatherRows(Builder& b, Value x, Value indices) {
  const op::GatherElements gather{indices.rank() - 1};
  return b.Add(gather, {x, x.rank() > indices.rank() ? InsertAxis(b, indices, -1) : indices});
}

Value CompactRows(Builder& b, Value rows, Value mask, const Dim& count, double fill_value) {
  CheckFloat(rows.type(), 2);
  const int axis = rows.rank() - 2;
  const Dim selected_count = Min(count, rows.dims()[axis]);
  const Value order =
      b.AddNode(op::TopK{axis, selected_count}, {b.Cast(mask, DType::kFloat32)}).result(1);
  const Value filled = b.Select(InsertAxis(b, mask, -1), rows, b.Scalar(fill_value));
  const Value selected = GatherRows(b, filled, order);
  if (selected_count == count) return selected;
  op::Pad pad{.before = Dims(rows.rank(), 0), .after = Dims(rows.rank(), 0), .value = fill_value};
  pad.after[axis] = count - selected_count;
  return b.Add(pad, {selected});
}

}  // namespace catamount
