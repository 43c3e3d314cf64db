#include "formats/onnx/writer/legalize.h"

#include <algorithm>
#include <functional>

#include "base/check.h"
#include "formats/fraction.h"
#include "formats/map_to_vector.h"
#include "graph/values.h"

namespace catamount::onnx::writer {
namespace {

/// Folds the nodes with which expansions compute scales, zero points and similar constants.
Expansion FoldConstant(const Node& node, Builder& b) {
  constexpr int64_t kMaxFoldedElements = 1 << 16;
  const bool is_foldable =
      HoldsAny<op::Reshape, op::Broadcast, op::Cast>(node.op()) ||
      (node.As<op::Binary>() != nullptr && node.result().dtype() == DType::kFloat32);
  if (!is_foldable || !std::ranges::all_of(node.inputs(), &Value::As<op::Constant>) ||
      ComputeProduct(node.result().dims()).GetUpperBound() > kMaxFoldedElements ||
      !IsStatic(node.result().dims())) {
    return std::nullopt;
  }
  return b.Constant(Evaluate(node.op(), MapToVector(node.inputs(), LoadConstant))[0]);
}

Expansion ExpandNode(const Node& node, Builder& b) {
  if (node.users().empty()) return std::nullopt;  // For example, already expanded.
  if (const Expansion folded = FoldConstant(node, b)) return folded;
  const auto expand = [&](const auto& op) -> Expansion {
    if constexpr (requires { Expand(op, node, b); }) return Expand(op, node, b);
    return std::nullopt;
  };
  return WithErrorContext(fmt::format("layer '{}'", node.name()),
                          [&] { return std::visit(expand, node.op()); });
}

}  // namespace

Graph Legalize(const Graph& graph) {
  Graph copy = graph.Clone();
  const std::list<Node>& nodes = copy.nodes();
  for (auto position = nodes.begin(); position != nodes.end();) {
    const size_t count = nodes.size();
    Builder builder(copy, *position);
    if (const Expansion expanded = ExpandNode(*position, builder)) {
      copy.Replace(position->result(), *expanded);
      position = std::prev(position, static_cast<ptrdiff_t>(nodes.size() - count));
    } else {
      ++position;
    }
  }
  copy.RemoveUnused();
  return copy;
}

std::optional<double> GetSplatValue(Value value) {
  while (Is<op::Broadcast, op::Reshape>(value)) value = value.input(0);
  if (!Is<op::Constant>(value)) return std::nullopt;
  const Tensor tensor = LoadConstant(value).ConvertedTo(DType::kFloat64);
  const auto values = tensor.values<double>();
  if (values.empty() || std::ranges::adjacent_find(values, std::not_equal_to()) != values.end()) {
    return std::nullopt;
  }
  return values[0];
}

std::optional<float> FindExactScale(const Node& node) {
  const op::Resize& resize = *node.As<op::Resize>();
  const Dim& from = node.input(0).dims()[resize.axis];
  if (resize.scale == 0) {
    const Dim ratio = FloorDiv(resize.length, from);
    const bool is_integer = ratio.is_number() && ratio != 0 && ratio * from == resize.length;
    return is_integer ? std::optional(static_cast<float>(ratio.number())) : std::nullopt;
  }
  std::optional<Dim> length;
  if (from.is_number()) {
    // Runtimes multiply in either float32 or float64, so both must give the same length.
    const double scaled = static_cast<double>(from.number()) * resize.scale;
    const auto rounded = static_cast<int64_t>(static_cast<float>(scaled));
    if (rounded == static_cast<int64_t>(scaled)) length = rounded;
  } else if (const auto exact = Fraction::FromDouble(resize.scale)) {
    length = FloorDiv(from * exact->numerator, exact->denominator);
  }
  return length == resize.length ? std::optional(resize.scale) : std::nullopt;
}

}  // namespace catamount::onnx::writer
