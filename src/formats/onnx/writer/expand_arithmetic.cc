// Composite operators, and element types that runtimes have no kernels for.
#include <algorithm>
#include <array>
#include <limits>
#include <numbers>

#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/onnx/writer/legalize.h"

namespace catamount::onnx::writer {
namespace {

using enum op::Binary::Kind;

/// Computes `node` in int32 if its last operand has a one-byte type.
Expansion WidenToInt32(const Node& node, Builder& b) {
  std::vector<Value> operands = node.inputs();
  if (SizeOf(operands.back().dtype()) != 1) return std::nullopt;
  for (size_t i = node.As<op::Select>() != nullptr ? 1 : 0; i < operands.size(); ++i) {
    operands[i] = b.Cast(operands[i], DType::kInt32);
  }
  return b.Cast(b.Add(node.op(), operands), node.result().dtype());
}

/// Returns the distinct values of `x`, as a vector whose length is the new symbol `count`.
Value FindUnique(Builder& b, Value x, std::string count) {
  const Dim size = ComputeProduct(x.dims());
  const Value sorted = b.Add(op::TopK{0, size}, {b.Reshape(x, {size})});
  const op::Pad shift{{1}, {-1}, op::Pad::Mode::kConstant, std::numeric_limits<double>::infinity()};
  const Value is_first = b.Binary(kLess, sorted, b.Add(shift, {sorted}));
  const Value indices = b.Add(op::NonZero{std::move(count)}, {is_first});
  return b.Add(op::Gather{0}, {sorted, DropAxes(b, indices, {0})});
}

/// Keeps only the first `limit` true elements of `mask` along the last axis.
Value KeepFirstTrue(Builder& b, Value mask, int64_t limit) {
  const int last = mask.rank() - 1;
  const Dim& count = mask.dims().back();
  const Value ranks =
      b.Cast(b.Slice(b.Add(op::Iota{count + 1}), 0, count, count, -1), DType::kFloat32);
  const Value scores = b.Select(mask, ranks, b.Scalar(0));
  const Value best = b.Add(op::TopK{last, Min(count, limit)}, {scores});
  const Value threshold = b.Add(op::Reduce{op::Reduce::Kind::kMin, {last}}, {best});
  return b.Binary(kMin, mask, b.Binary(kLessEqual, threshold, scores));
}

/// erfc(z) = exp(-z^2) * t * P(t) for z >= 0, where t = 2 / (z + 2). P is a least-squares fit, with
/// a relative error below 4e-6 in float32. ONNX has no Erfc, and 1 - Erf cancels for large z.
Value ExpandErfc(Builder& b, Value x) {
  constexpr std::array kCoefficients = {-0.0601331703, 0.289562494,   -0.497063875,
                                        0.288774908,   -0.0335717872, 0.205430746,
                                        0.242462352,   0.28245607,    0.28208223};
  const Value t =
      b.Binary(kDiv, b.Scalar(2, x.dtype()), b.Binary(kAdd, b.Unary(op::Unary::Kind::kAbs, x), 2));
  Value polynomial = b.Scalar(0, x.dtype());
  for (const double c : kCoefficients)
    polynomial = b.Binary(kMul, b.Binary(kAdd, polynomial, c), t);
  const Value tail = b.Binary(kMul, polynomial,
                              b.Unary(op::Unary::Kind::kExp, ScaleBy(b, b.Binary(kMul, x, x), -1)));
  return b.Select(b.Binary(kLess, x, 0), b.Binary(kSub, b.Scalar(2, x.dtype()), tail), tail);
}

}  // namespace

Expansion Expand(const op::Unary& unary, const Node& node, Builder& b) {
  using enum op::Unary::Kind;
  const Value x = node.input(0);
  if (unary.kind == kSilu) return b.Binary(kMul, x, b.Unary(kSigmoid, x));
  if (unary.kind == kErfc) return ExpandErfc(b, x);
  if (unary.kind != kGelu && unary.kind != kGeluTanh) return std::nullopt;
  Value gate;
  if (unary.kind == kGelu) {
    gate = b.Unary(kErf, b.Binary(kDiv, x, std::numbers::sqrt2));
  } else {
    const Value cubic = b.Binary(kAdd, x, ScaleBy(b, b.Binary(kPow, x, 3), 0.044715));
    gate = b.Unary(kTanh, ScaleBy(b, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi));
  }
  return ScaleBy(b, b.Binary(kMul, x, b.Binary(kAdd, gate, 1)), 0.5);
}

Expansion Expand(const op::Binary& binary, const Node& node, Builder& b) {
  const Value x = node.input(0);
  const bool is_logic = binary.kind == kMin || binary.kind == kMax || binary.kind == kEqual;
  if (x.dtype() == DType::kBool && is_logic) return std::nullopt;
  if (binary.kind == kPRelu && (x.dtype() != DType::kFloat32 || x.dims() != node.result().dims())) {
    return b.Select(b.Binary(kLess, x, 0), b.Binary(kMul, x, node.input(1)), x);
  }
  return WidenToInt32(node, b);
}

Expansion Expand(const op::Select& /*select*/, const Node& node, Builder& b) {
  return WidenToInt32(node, b);
}

Expansion Expand(const op::Reduce& reduce, const Node& node, Builder& b) {
  return reduce.axes.empty() ? node.input(0) : WidenToInt32(node, b);
}

Expansion Expand(const op::ArgReduce& /*reduce*/, const Node& node, Builder& b) {
  return WidenToInt32(node, b);
}

Expansion Expand(const op::Normalize& normalize, const Node& node, Builder& b) {
  return normalize.axes.empty() ? Expansion(ScaleBy(b, node.input(0), 0)) : std::nullopt;
}

Expansion Expand(const op::Attention& attention, const Node& node, Builder& b) {
  Value scores = b.Add(op::MatMul{}, {node.input(0), TransposeMatrix(b, node.input(1))});
  scores = ScaleBy(b, scores, attention.scale);
  if (node.inputs().size() > 3) scores = b.Binary(kAdd, scores, node.input(3));
  return b.Add(op::MatMul{}, {b.Add(op::Softmax{scores.rank() - 1}, {scores}), node.input(2)});
}

// ONNX's GatherElements does not broadcast its operands.
Expansion Expand(const op::GatherElements& gather, const Node& node, Builder& b) {
  const Dims& dims = node.result().dims();
  Dims data_dims = dims;
  data_dims[gather.axis] = node.input(0).dims()[gather.axis];
  if (node.input(0).dims() == data_dims && node.input(1).dims() == dims) return std::nullopt;
  return b.Add(gather, {layers::BroadcastToDims(b, node.input(0), data_dims),
                        layers::BroadcastToDims(b, node.input(1), dims)});
}

Expansion Expand(const op::Scatter& scatter, const Node& node, Builder& b) {
  const Dims& dims = node.input(2).dims();
  const Dims& index_dims = node.input(1).dims();
  const auto is_full = [](const Dim& from, const Dim& to) { return from != 1 || to == 1; };
  if (std::ranges::equal(index_dims, dims, is_full)) return std::nullopt;
  return b.Add(scatter,
               {node.input(0), layers::BroadcastToDims(b, node.input(1), dims), node.input(2)});
}

// Runs NMS per class. Offsetting each class's boxes takes fewer nodes, but rounds the coordinates.
Expansion Expand(const op::NonMaxSuppression& nms, const Node& node, Builder& b) {
  const Value classes = node.input(1);
  if (GetSplatValue(classes) || nms.limit == 0) return std::nullopt;
  const int axis = classes.rank() - 1;
  // The symbol is never written to the file. It only has to be unique.
  const Value ids = FindUnique(b, classes, fmt::format("classes at {}", fmt::ptr(&node)));
  const Value members = b.Binary(kEqual, InsertAxis(b, classes, axis), InsertAxis(b, ids, 1));
  const Value candidates = b.Binary(kMin, members, InsertAxis(b, node.input(2), axis));
  Dims dims = candidates.dims();
  dims.emplace_back(4);
  const Value boxes = layers::BroadcastToDims(b, InsertAxis(b, node.input(0), axis), dims);
  const Value by_class = b.Add(nms, {boxes, MakeFull(b, 0, candidates.dims()), candidates});
  const Value kept =
      DropAxes(b, b.Add(op::Reduce{op::Reduce::Kind::kMax, {axis}}, {by_class}), {axis});
  return nms.limit < 0 ? kept : KeepFirstTrue(b, kept, nms.limit);
}

}  // namespace catamount::onnx::writer
