#include "graph/cost.h"

#include <algorithm>
#include <limits>

namespace catamount {
namespace {

double GetMaxElementCount(const Dims& dims) {
  double count = 1;
  // The loops over an empty tensor still iterate over its other axes.
  for (const Dim& dim : dims) count *= std::max(dim.GetUpperBound(), 1.0);
  return count;
}

/// Returns the operation count, excluding that of reading the operands and writing the results.
double EstimateArithmeticCost(const Node& node) {
  const auto count = [&](size_t i) { return GetMaxElementCount(node.input(i).dims()); };
  const auto depth = [&](size_t i) { return GetMaxElementCount({node.input(i).dims().back()}); };
  const auto taps = [](const op::Window& window) {
    return GetMaxElementCount(ToDims(op::GetKernelShape(window)));
  };
  const double size = node.types().empty() ? 0 : GetMaxElementCount(node.types()[0].dims);
  if (const auto* conv = node.As<op::Conv>()) return size * taps(conv->window) * depth(1);
  if (const auto* conv = node.As<op::IntegerConv>()) return size * taps(conv->window) * depth(1);
  if (const auto* pool = node.As<op::Pool>()) return size * taps(pool->window);
  if (const auto* resize = node.As<op::Resize>(); resize != nullptr && resize->scale > 0) {
    return size / std::min(resize->scale, 1.0F);
  }
  if (HoldsAny<op::Dense, op::IntegerDense, op::MatMul, op::Lrn>(node.op())) return size * depth(0);
  if (HoldsAny<op::Attention, op::ConvTranspose, op::NonMaxSuppression>(node.op()))
    return count(0) * count(1);
  if (HoldsAny<op::RoiAlign, op::If, op::Loop, op::Custom>(node.op())) {
    return std::numeric_limits<double>::infinity();
  }
  return 0;
}

}  // namespace

double EstimateReferenceCost(const Node& node) {
  double cost = EstimateArithmeticCost(node);
  if (!HoldsAny<op::Slice, op::Gather, op::GatherElements>(node.op())) {
    for (const Value input : node.inputs()) cost = std::max(cost, GetMaxElementCount(input.dims()));
  }
  for (const TensorType& type : node.types()) cost = std::max(cost, GetMaxElementCount(type.dims));
  return cost;
}

}  // namespace catamount
