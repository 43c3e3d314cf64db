// TopK, NonMaxSuppression, and gathers and scatters with data-dependent indices.
#include <algorithm>
#include <span>

#include "formats/boxes.h"
#include "formats/layers/arithmetic.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

Value ToVector(Builder& b, Value x) { return b.Reshape(x, {ComputeProduct(x.dims())}); }

/// Returns the row-major offset in `dims` of each row of `indices`, which has one column per axis.
/// An out-of-range row gets an out-of-range offset.
Value ComputeOffsets(Builder& b, Value indices, const Dims& dims) {
  Dims strides;
  for (size_t axis = 1; axis <= dims.size(); ++axis) {
    strides.push_back(ComputeProduct(std::span(dims).subspan(axis)));
  }
  const Value lengths = b.Add(op::Sizes{dims});
  const Value from_end = b.Binary(kAdd, indices, lengths);
  const Value resolved = b.Select(b.Binary(kLess, indices, 0), from_end, indices);
  const Value steps = b.Binary(kMul, resolved, b.Add(op::Sizes{strides}));
  const Value terms =
      b.Select(IsInRange(b, resolved, lengths), steps, MakeScalar(b, ComputeProduct(dims)));
  return ToVector(b, b.Add(op::Reduce{op::Reduce::Kind::kSum, {1}}, {terms}));
}

/// Converts [batch, boxes, 4] to the minimum corner followed by the maximum corner.
Value SortCorners(Builder& b, Value boxes, bool is_centered) {
  if (is_centered) return ConvertCentersToCorners(b, boxes);
  const Value first = b.Slice(boxes, 2, 0, 2);
  const Value second = b.Slice(boxes, 2, 2, 2);
  return b.Add(op::Concat{2}, {b.Binary(kMin, first, second), b.Binary(kMax, first, second)});
}

/// GatherND or ScatterND indices into `dims`, as `offsets` into `row_count` rows of shape `row`.
struct IndexedRows {
  IndexedRows(Builder& b, Value indices, std::span<const Dim> dims) {
    const int64_t depth = indices.dims()[ResolveAxis(-1, indices.rank())].number();
    Check(depth <= std::ssize(dims), "the indices name {} axes, but there are {}", depth,
          dims.size());
    const Dims indexed(dims.begin(), dims.begin() + depth);
    const Dim count = ComputeProduct(std::span(indices.dims()).first(indices.rank() - 1));
    offsets = ComputeOffsets(b, b.Reshape(b.Cast(indices, DType::kInt64), {count, depth}), indexed);
    row_count = ComputeProduct(indexed);
    row.assign(dims.begin() + depth, dims.end());
  }

  Value offsets;
  Dim row_count;
  Dims row;
};

/// Adds an op::Scatter with the node's reduction.
Value AddScatter(NodeContext& node, Builder& b, int axis, Value x, Value indices, Value updates) {
  using Kind = op::Scatter::Kind;
  const auto kind = node.GetEnum<std::optional<Kind>>("reduction", {{"none", Kind::kReplace},
                                                                    {"add", Kind::kAdd},
                                                                    {"mul", Kind::kMul},
                                                                    {"min", Kind::kMin},
                                                                    {"max", Kind::kMax},
                                                                    {"mean", std::nullopt}});
  if (kind) return b.Add(op::Scatter{axis, *kind}, {x, indices, updates});

  const DType wide = IsFloat(x.dtype()) ? x.dtype() : DType::kInt64;
  const op::Scatter add{axis, Kind::kAdd};
  const Value counts =
      b.Add(add, {MakeFull(b, 1, x.dims(), wide), indices, MakeFull(b, 1, updates.dims(), wide)});
  Value sums = b.Add(add, {b.Cast(x, wide), indices, b.Cast(updates, wide)});
  // A mean of integers rounds down.
  if (wide == DType::kInt64) sums = b.Binary(kSub, sums, layers::FloorMod(b, sums, counts));
  return b.Cast(b.Binary(kDiv, sums, counts), x.dtype());
}

}  // namespace

Value TopK(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  node.IgnoreAttribute("sorted");  // Sorted output is also valid for sorted=0.
  const op::TopK top{ResolveAxis(node.GetInt("axis", -1), x.rank()),
                     node.opset() < 10 ? node.GetAttribute<int64_t>("k") : node.GetInputCount(b, 1),
                     node.GetBool("largest", true)};
  const Node& top_k = b.AddNode(top, {x});
  node.SetOutput(1, top_k.result(1));
  return top_k.result(0);
}

Value GatherElements(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Value indices = b.Cast(node.GetInput(1), DType::kInt64);
  CheckRank(indices.type(), x.rank());
  const int along = ResolveAxis(node.GetInt("axis", 0), x.rank());
  // On the other axes, `indices` may be shorter than `x`.
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != along) x = b.Slice(x, axis, 0, indices.dims()[axis]);
  }
  return b.Add(op::GatherElements{along}, {x, indices});
}

Value GatherND(NodeContext& node, Builder& b) {
  const Value data = node.GetInput(0);
  const Value indices = node.GetInput(1);
  const int64_t batch_dims = node.GetInt("batch_dims", 0);
  Check(batch_dims >= 0 && batch_dims < std::min(data.rank(), indices.rank()),
        "batch_dims {} must be less than the rank of both inputs", batch_dims);
  const IndexedRows rows(b, indices, std::span(data.dims()).subspan(batch_dims));
  Dims dims(indices.dims().begin(), indices.dims().end() - 1);
  const Dim batch = ComputeProduct(std::span(dims).first(batch_dims));
  const Value offsets =
      b.Reshape(rows.offsets, {batch, ComputeProduct(std::span(dims).subspan(batch_dims)), 1});
  const Value table = b.Reshape(data, {batch, rows.row_count, ComputeProduct(rows.row)});
  dims.insert(dims.end(), rows.row.begin(), rows.row.end());
  return b.Reshape(batch_dims == 0 ? b.Add(op::Gather{1}, {table, rows.offsets})
                                   : b.Add(op::GatherElements{1}, {table, offsets}),
                   dims);
}

Value ScatterElements(NodeContext& node, Builder& b) {
  const Value data = node.GetInput(0);
  return AddScatter(node, b, ResolveAxis(node.GetInt("axis", 0), data.rank()), data,
                    b.Cast(node.GetInput(1), DType::kInt64), node.GetInput(2));
}

Value ScatterND(NodeContext& node, Builder& b) {
  const Value data = node.GetInput(0);
  const IndexedRows rows(b, node.GetInput(1), data.dims());
  const Dim width = ComputeProduct(rows.row);
  const Value y = AddScatter(node, b, 0, b.Reshape(data, {rows.row_count, width}),
                             InsertAxis(b, rows.offsets, 1),
                             b.Reshape(node.GetInput(2), {rows.offsets.dims()[0], width}));
  return b.Reshape(y, data.dims());
}

Value Compress(NodeContext& node, Builder& b) {
  const Value x = node.HasAttribute("axis") ? node.GetInput(0) : ToVector(b, node.GetInput(0));
  CheckRank(node.GetInput(1).type(), 1);
  const Value selected = b.Add(op::NonZero{node.symbols().CreateName("kept")}, {node.GetInput(1)});
  return b.Add(op::Gather{ResolveAxis(node.GetInt("axis", 0), x.rank())},
               {x, ToVector(b, selected)});
}

Value NonMaxSuppression(NodeContext& node, Builder& b) {
  const Value scores = node.GetInput(1);
  CheckRank(node.GetInput(0).type(), 3);
  CheckRank(scores.type(), 3);
  UnifyDims(node.GetInput(0).dims()[2], 4, "coordinates of a box");
  const Value boxes = SortCorners(b, node.GetInput(0), node.GetBool("center_point_box"));
  const op::NonMaxSuppression nms{
      .threshold = node.HasInput(3) ? static_cast<float>(node.GetInputNumber(3)) : 0,
      .limit = node.HasInput(2) ? std::max<int64_t>(node.GetInputInt(2), 0) : 0};

  const Dims& dims = scores.dims();
  const Node& ranked = b.AddNode(op::TopK{2, dims[2]}, {scores});
  const Value order = ranked.result(1);
  const Value candidates =
      node.HasInput(4) ? b.Binary(kLess, node.GetInput(4), ranked.result(0)) : MakeFull(b, 1, dims);
  const Value sorted =
      b.Add(op::GatherElements{2}, {InsertAxis(b, boxes, 1), InsertAxis(b, order, 3)});
  const Value kept = b.Add(nms, {sorted, MakeFull(b, 0, dims), b.Cast(candidates, DType::kBool)});

  // Each row is (batch, class, rank). The rank is mapped back to the box index.
  const Value rows =
      TransposeMatrix(b, b.Add(op::NonZero{node.symbols().CreateName("boxes")}, {kept}));
  const Value selected = b.Add(op::Gather{0}, {ToVector(b, order), ComputeOffsets(b, rows, dims)});
  return b.Add(op::Concat{1}, {b.Slice(rows, 1, 0, 2), InsertAxis(b, selected, 1)});
}

}  // namespace catamount::onnx::lower
