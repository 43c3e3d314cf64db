// Reductions and scans.
#include <limits>

#include "formats/layers/arithmetic.h"
#include "formats/layers/layout.h"
#include "formats/layers/windows.h"
#include "formats/lowering.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;
using Kind = op::Reduce::Kind;

namespace {

/// The `axes` and `keepdims` settings of a Reduce operator.
class Reduction {
 public:
  Reduction(NodeContext& node, Builder& b) : b_(&b), keeps_axes_(node.GetBool("keepdims", true)) {
    const int rank = node.GetInput(0).rank();
    axes_ = SortAxes(ResolveAxes(node.GetList("axes", 1), rank));
    if (!node.GetBool("noop_with_empty_axes") && axes_.empty()) axes_ = MakeAxisRange(0, rank);
  }

  /// Keeps the reduced axes with length 1. Finish drops them if required.
  Value Apply(Kind kind, Value x) const {
    return axes_.empty() ? x : b_->Add(op::Reduce{kind, axes_}, {x});
  }
  Value Finish(Value y) const { return keeps_axes_ ? y : DropAxes(*b_, y, axes_); }

 private:
  Builder* b_;
  bool keeps_axes_;
  Axes axes_;
};

Value ReduceValue(NodeContext& node, Builder& b, Value x, Kind kind = Kind::kSum) {
  const Reduction reduction(node, b);
  return reduction.Finish(reduction.Apply(kind, x));
}

}  // namespace

Value Reduce(NodeContext& node, Builder& b, Kind kind) {
  return ReduceValue(node, b, node.GetInput(0), kind);
}

Value ReduceL1(NodeContext& node, Builder& b) {
  return ReduceValue(node, b, layers::Abs(b, node.GetInput(0)));
}

Value ReduceSumSquare(NodeContext& node, Builder& b) {
  return ReduceValue(node, b, b.Binary(kMul, node.GetInput(0), node.GetInput(0)));
}

Value ReduceL2(NodeContext& node, Builder& b) {
  return b.Unary(Function::kSqrt, ReduceSumSquare(node, b));
}

Value ReduceLogSum(NodeContext& node, Builder& b) {
  return b.Unary(Function::kLog, ReduceValue(node, b, node.GetInput(0)));
}

Value ReduceLogSumExp(NodeContext& node, Builder& b) {
  constexpr float kMaxFloat = std::numeric_limits<float>::max();
  const Reduction reduction(node, b);
  const Value x = node.GetInput(0);
  // Subtracting the maximum keeps exp in range. An infinite maximum would give NaN.
  const Value peak = b.Add(op::Clamp{-kMaxFloat, kMaxFloat}, {reduction.Apply(Kind::kMax, x)});
  const Value sum = reduction.Apply(Kind::kSum, b.Unary(Function::kExp, b.Binary(kSub, x, peak)));
  return reduction.Finish(b.Binary(kAdd, b.Unary(Function::kLog, sum), peak));
}

Value GlobalPool(NodeContext& node, Builder& b, Kind kind) {
  return layers::GlobalPool(b, kind, node.GetInput(0));
}

Value ArgReduce(NodeContext& node, Builder& b, bool largest) {
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInt("axis", 0), x.rank());
  const Value y = b.Add(op::ArgReduce{axis, largest, node.GetBool("select_last_index")}, {x});
  return node.GetBool("keepdims", true) ? y : DropAxes(b, y, {axis});
}

Value Hardmax(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const bool flattens = node.opset() < 13;
  const int first_axis = ResolveAxis(node.GetInt("axis", flattens ? 1 : -1), x.rank());
  const Value rows = flattens ? layers::Flatten(b, x, first_axis) : x;
  const int axis = flattens ? 1 : first_axis;
  const Value best = b.Add(op::ArgReduce{axis}, {rows});
  const Value is_best = b.Binary(kEqual, best, IotaAlong(b, rows.dims()[axis], axis, rows.rank()));
  return b.Reshape(b.Cast(is_best, x.dtype()), x.dims());
}

Value CumSum(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInputInt(1), x.rank());
  const Dim length = x.dims()[axis];
  const auto in_order = [&](Value y) {
    return node.GetBool("reverse") ? ReverseAxis(b, y, axis) : y;
  };
  x = in_order(x);
  if (node.GetBool("exclusive")) {
    op::Pad shift{Dims(x.rank(), 0), Dims(x.rank(), 0)};
    shift.before[axis] = 1;
    x = b.Slice(b.Add(shift, {x}), axis, 0, length);
  }
  return in_order(b.Add(op::CumSum{axis}, {x}));
}

}  // namespace catamount::onnx::lower
