#include "compiler/batch_analysis.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "backends/layers.h"
#include "base/shape.h"
#include "runtime/micro_batches.h"

namespace catamount {
namespace {

/// The position of the batch in a tensor. `axis` is [outer, batch, inner] merged into one axis, as
/// it is after a transformer folds its heads or windows into the batch.
struct BatchPosition {
  int axis = 0;
  Dim outer = 1;

  bool operator==(const BatchPosition&) const = default;
};

/// The candidate positions. After a reshape, a batch of one may be any of several axes of length 1,
/// until later layers rule some out. An empty list means that rows have been mixed.
using BatchPositions = std::vector<BatchPosition>;

bool Contains(const BatchPositions& positions, const BatchPosition& position) {
  return std::ranges::find(positions, position) != positions.end();
}

/// For each axis of an operand, the result axis that it maps to index for index, or kMixed.
using AxisMap = std::vector<int>;
constexpr int kMixed = -1;

/// An unlisted operator mixes every axis, so a new one is safe until it gets a rule.
template <class O>
AxisMap MapAxes(const O& op, const Node& node, size_t operand) {
  const int rank = node.input(operand).rank();
  AxisMap map(rank);
  std::iota(map.begin(), map.end(), 0);
  const auto mix_from = [&](int axis) { std::fill(map.begin() + axis, map.end(), kMixed); };

  if constexpr (kIsOneOf<O, op::Unary, op::Clamp, op::Cast, op::Binary, op::Select, op::Broadcast,
                         op::RoundFloat, op::Quantize, op::Dequantize>) {
    // Every axis is preserved.
  } else if constexpr (kIsOneOf<O, op::Slice, op::Concat, op::Resize, op::ArgReduce, op::Softmax,
                                op::TopK>) {
    map[op.axis] = kMixed;
  } else if constexpr (kIsOneOf<O, op::Reduce, op::Normalize>) {
    for (const int axis : op.axes) map[axis] = kMixed;
  } else if constexpr (kIsOneOf<O, op::Conv, op::IntegerConv, op::ConvTranspose, op::Pool>) {
    mix_from(operand == 0 ? 1 : 0);
  } else if constexpr (kIsOneOf<O, op::Dense, op::IntegerDense, op::Lrn>) {
    mix_from(operand == 0 ? rank - 1 : 0);
  } else if constexpr (std::is_same_v<O, op::MatMul>) {
    map[operand == 0 ? rank - 1 : rank - 2] = kMixed;
  } else if constexpr (std::is_same_v<O, op::Attention>) {
    mix_from(rank - 2);
  } else if constexpr (std::is_same_v<O, op::Transpose>) {
    map = op.GetInverse().order;
  } else if constexpr (std::is_same_v<O, op::Pad>) {
    for (int axis = 0; axis < rank; ++axis) {
      if (op.before[axis] != 0 || op.after[axis] != 0) map[axis] = kMixed;
    }
  } else if constexpr (std::is_same_v<O, op::Gather>) {
    if (operand == 0) {
      std::iota(map.begin() + op.axis + 1, map.end(), op.axis + node.input(1).rank());
      map[op.axis] = kMixed;
    } else {
      std::iota(map.begin(), map.end(), op.axis);
    }
  } else if constexpr (std::is_same_v<O, op::GatherElements>) {
    if (operand == 0) map[op.axis] = kMixed;
  } else if constexpr (std::is_same_v<O, op::NonMaxSuppression>) {
    mix_from(node.result().rank() - 1);
  } else {
    mix_from(0);
  }
  return map;
}

AxisMap MapOperandAxes(const Node& node, size_t operand) {
  return std::visit([&](const auto& op) { return MapAxes(op, node, operand); }, node.op());
}

/// Returns the axis of operand `operand` that maps to the result's `axis`, or its rank if none
/// does.
int FindSourceAxis(const Node& node, size_t operand, int axis) {
  if (node.As<op::Reshape>() == nullptr) {
    const AxisMap map = MapOperandAxes(node, operand);
    return static_cast<int>(std::ranges::find(map, axis) - map.begin());
  }
  const std::span<const Dim> from = node.input(0).dims();
  const std::span<const Dim> to = node.result().dims();
  int source = 0;
  while (source < std::ssize(from) &&
         (from[source] != to[axis] ||
          ComputeProduct(from.first(source)) != ComputeProduct(to.first(axis)))) {
    ++source;
  }
  return source;
}

std::optional<Dim> DivideExactly(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const Dim quotient = FloorDiv(a, b);
  return quotient * b == a ? std::optional(quotient) : std::nullopt;
}

/// Whether all slices of `tensor` along `axis` are equal.
bool HasEqualSlices(const Tensor& tensor, int axis) {
  if (tensor.size() == 0) return true;
  const auto [outer, length, inner] = AxisSplit(tensor.shape(), axis);
  const size_t slice_bytes = inner * SizeOf(tensor.dtype());
  for (int64_t block = 0; block < outer; ++block) {
    const auto bytes = tensor.bytes().subspan(block * length * slice_bytes, length * slice_bytes);
    if (!std::equal(bytes.begin() + slice_bytes, bytes.end(), bytes.begin())) return false;
  }
  return true;
}

class BatchTracker {
 public:
  BatchTracker(const Graph& graph, Dim batch) : batch_(std::move(batch)) {
    for (const Node& node : graph.nodes()) {
      if (node.As<op::Output>() != nullptr) continue;
      std::optional<BatchPositions> positions = ComputePositions(node);
      if (!positions) {
        FindUniformAxes(node);
        continue;
      }
      std::erase_if(*positions,
                    [&](const BatchPosition& position) { return !IsOnlyAt(node, position); });
      positions_[&node] = std::move(*positions);
    }
  }

  bool HasBatchAt(Value value, const BatchPosition& position) const {
    const auto found = positions_.find(&value.node());
    return found != positions_.end() && Contains(found->second, position);
  }

 private:
  /// Returns nullopt for a node that depends on neither an input nor a dynamic batch size.
  std::optional<BatchPositions> ComputePositions(const Node& node) const {
    if (node.As<op::Input>() != nullptr) return BatchPositions{BatchPosition{}};
    const auto is_tracked = [&](Value input) { return positions_.contains(&input.node()); };
    const bool depends = std::ranges::any_of(node.inputs(), is_tracked);
    if (depends && node.As<op::Reshape>() != nullptr) return PropagateReshape(node);

    std::set<std::string> symbols;
    CollectSymbols(node.op(), symbols);
    if (!ContainsBatchSymbol(symbols))
      return depends ? std::optional(PropagateLayer(node)) : std::nullopt;
    // Only a broadcast may use the batch size, for example to give each row a class token.
    if (node.As<op::Broadcast>() == nullptr) return BatchPositions();
    if (depends) return PropagateLayer(node);
    const Dims& dims = node.result().dims();
    const auto axis = static_cast<int>(std::ranges::find(dims, batch_) - dims.begin());
    return axis < std::ssize(dims) ? BatchPositions{{axis}} : BatchPositions();
  }

  bool ContainsBatchSymbol(const std::set<std::string>& symbols) const {
    return !batch_.is_number() && symbols.contains(*batch_.symbol());
  }

  /// Whether a dynamic batch size is a factor of the axis at `position`, and of no other dimension.
  bool IsOnlyAt(const Node& node, const BatchPosition& position) const {
    if (batch_.is_number()) return true;
    Dims dims = node.result().dims();
    const std::optional<Dim> quotient = DivideExactly(dims[position.axis], batch_);
    if (!quotient) return false;
    dims[position.axis] = *quotient;
    std::set<std::string> symbols;
    for (const Dim& dim : dims) dim.CollectSymbols(symbols);
    return !ContainsBatchSymbol(symbols);
  }

  /// A reshape preserves the number of blocks that precede the batch in row-major order.
  BatchPositions PropagateReshape(const Node& node) const {
    const Dims& to = node.result().dims();
    BatchPositions unmerged;
    BatchPositions merged;
    for (const BatchPosition& from : positions_.at(&node.input(0).node())) {
      const Dim blocks =
          ComputeProduct(std::span(node.input(0).dims()).first(from.axis)) * from.outer;
      for (int axis = 0; axis < std::ssize(to); ++axis) {
        const std::optional<Dim> outer =
            DivideExactly(blocks, ComputeProduct(std::span(to).first(axis)));
        if (!outer || !DivideExactly(to[axis], *outer * batch_)) continue;
        BatchPositions& positions = to[axis] == batch_ ? unmerged : merged;
        if (!Contains(positions, {axis, *outer})) positions.push_back({axis, *outer});
      }
    }
    // A batch of one divides every axis; prefer the axes that hold only the batch.
    return unmerged.empty() ? merged : unmerged;
  }

  BatchPositions PropagateLayer(const Node& node) const {
    BatchPositions positions;
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const auto found = positions_.find(&node.input(i).node());
      if (found == positions_.end()) continue;
      const AxisMap map = MapOperandAxes(node, i);
      for (const auto& [axis, outer] : found->second) {
        const BatchPosition position = {map[axis], outer};
        if (position.axis != kMixed && !Contains(positions, position))
          positions.push_back(position);
      }
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      std::erase_if(positions,
                    [&](const auto& position) { return !IsCompatible(node, i, position); });
    }
    return positions;
  }

  /// Whether operand `index` allows the result of `node` to have the batch at `position`: it must
  /// have the batch there too, or be equal for every row.
  bool IsCompatible(const Node& node, size_t index, const BatchPosition& position) const {
    const Value operand = node.input(index);
    const int axis = FindSourceAxis(node, index, position.axis);
    const bool has_axis = axis < operand.rank();
    if (!positions_.contains(&operand.node())) {
      return !has_axis || batch_ == 1 || IsUniform(operand, axis);
    }
    return has_axis && HasBatchAt(operand, {axis, position.outer}) &&
           operand.dims()[axis] == node.result().dims()[position.axis];
  }

  /// Whether all slices of `value` along `axis` are known to be equal.
  bool IsUniform(Value value, int axis) const {
    if (value.dims()[axis] == 1 || uniform_axes_.contains({&value.node(), axis})) return true;
    if (value.As<op::Broadcast>() != nullptr) return IsUniform(value.input(0), axis);
    const auto* constant = value.As<op::Constant>();
    return constant != nullptr && HasEqualSlices(constant->Load(), axis);
  }

  /// Records the batch-sized axes along which `node`, which depends on no input, is uniform, such
  /// as those of a recurrent layer's zero state and of the gates computed from it.
  void FindUniformAxes(const Node& node) {
    if (batch_ == 1 || node.types().size() != 1) return;
    const Dims& dims = node.result().dims();
    for (int axis = 0; axis < std::ssize(dims); ++axis) {
      if (dims[axis] != batch_) continue;
      bool has_source_axis = false;
      bool is_uniform = true;
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        const int source = FindSourceAxis(node, i, axis);
        if (source == node.input(i).rank()) continue;
        has_source_axis = true;
        is_uniform = is_uniform && IsUniform(node.input(i), source);
      }
      if (has_source_axis && is_uniform) uniform_axes_.emplace(&node, axis);
    }
  }

  Dim batch_;
  /// For each node that depends on an input or on a dynamic batch size.
  std::map<const Node*, BatchPositions> positions_;
  std::set<std::pair<const Node*, int>> uniform_axes_;
};

}  // namespace

bool HasIndependentRows(const Graph& graph) {
  const std::optional<Dim> batch = GetSharedBatchDim(graph);
  if (!batch || *batch == 0 || (!batch->is_number() && !batch->symbol())) return false;
  const BatchTracker tracker(graph, *batch);
  return std::ranges::all_of(graph.outputs(), [&](const Node* output) {
    return tracker.HasBatchAt(output->input(0), BatchPosition{});
  });
}

}  // namespace catamount
