// Operators that change a tensor's shape or the order of its elements.
#include "formats/layers/layout.h"

#include <algorithm>
#include <utility>

#include "formats/lowering.h"
#include "formats/mxnet/ops/lowerings.h"

namespace catamount::mxnet::lower {
namespace {

/// Applies Reshape's special `codes` to `input_dims`. The result may contain one -1 to be inferred.
Dims DecodeShape(const Shape& codes, const Dims& input_dims) {
  enum Code : int8_t { kCopy = 0, kCopyRest = -2, kMerge = -3, kSplit = -4 };
  Dims dims;
  size_t next = 0;
  const auto consume_dim = [&] {
    Check(next < input_dims.size(), "the shape {} consumes more dimensions than the input {} has",
          ToString(ToDims(codes)), ToString(input_dims));
    return input_dims[next++];
  };
  for (size_t i = 0; i < codes.size(); ++i) {
    if (codes[i] == kCopy) {
      dims.push_back(consume_dim());
    } else if (codes[i] == kCopyRest) {
      while (next < input_dims.size()) dims.push_back(consume_dim());
    } else if (codes[i] == kMerge) {
      const Dim outer = consume_dim();
      dims.push_back(outer * consume_dim());
    } else if (codes[i] == kSplit) {
      Check(i + 2 < codes.size() && std::max(codes[i + 1], codes[i + 2]) > 0,
            "the shape code -4 must be followed by two dimensions");
      const Dim split_dim = consume_dim();
      const int64_t outer = codes[++i];
      const int64_t inner = codes[++i];
      dims.push_back(outer == -1 ? FloorDiv(split_dim, inner) : outer);
      dims.push_back(inner == -1 ? FloorDiv(split_dim, outer) : inner);
    } else {
      dims.emplace_back(codes[i]);
      ++next;
    }
  }
  return dims;
}

/// Returns the axis range that the attributes `prefix`_begin and `prefix`_end select.
std::pair<int, int> ReadAxisRange(NodeContext& node, const std::string& prefix, int rank) {
  const auto read_bound = [&](const std::string& name, int default_value) {
    const int64_t axis = node.GetInt(prefix + name, default_value);
    return axis == rank ? rank : ResolveAxis(axis, rank);
  };
  const std::pair span(read_bound("_begin", 0), read_bound("_end", rank));
  Check(span.first <= span.second, "{0}_begin is greater than {0}_end", prefix);
  return span;
}

}  // namespace

Value Reshape(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  Shape codes = node.GetInts("shape");
  const bool reverse = node.GetBool("reverse");
  const bool keeps_first = node.GetBool("keep_highest");
  const Shape legacy_shape = node.GetInts("target_shape");
  if (codes.empty()) {
    Check(!legacy_shape.empty(), "the attribute 'shape' is missing");
    codes = legacy_shape;
    std::ranges::replace(codes, 0, -1);
    if (keeps_first) codes[0] = 0;
  }
  if (!reverse) return layers::Reshape(b, x, DecodeShape(codes, x.dims()));
  const Dims dims =
      DecodeShape({codes.rbegin(), codes.rend()}, {x.dims().rbegin(), x.dims().rend()});
  return layers::Reshape(b, x, {dims.rbegin(), dims.rend()});
}

Value ReshapeLike(NodeContext& node, Builder& b) {
  Dims dims = node.GetInput(0).dims();
  const Dims& like = node.GetInput(1).dims();
  const auto [begin, end] = ReadAxisRange(node, "lhs", node.GetInput(0).rank());
  const auto [first, last] = ReadAxisRange(node, "rhs", node.GetInput(1).rank());
  dims.erase(dims.begin() + begin, dims.begin() + end);
  dims.insert(dims.begin() + begin, like.begin() + first, like.begin() + last);
  return b.Reshape(node.GetInput(0), dims);
}

Value Flatten(NodeContext& node, Builder& b) {
  CheckAxis(0, node.GetInput(0).type());
  return layers::Flatten(b, node.GetInput(0), 1);
}

Value ExpandDims(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  return InsertAxis(b, x, ResolveAxis(node.GetAttribute<int64_t>("axis"), x.rank() + 1));
}

Value Squeeze(NodeContext& node, Builder& b) {
  return b.ExpandToRank(layers::Squeeze(b, node.GetInput(0), ToDims(node.GetInts("axis"))), 1);
}

Value Transpose(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Axes axes = ResolveAxes(ToDims(node.GetInts("axes")), x.rank());
  const Axes all = MakeAxisRange(0, x.rank());
  return b.Transpose(x, axes.empty() ? Axes(all.rbegin(), all.rend()) : axes);
}

Value SwapAxis(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  Axes order = MakeAxisRange(0, x.rank());
  std::swap(order[ResolveAxis(node.GetInt("dim1", 0), x.rank())],
            order[ResolveAxis(node.GetInt("dim2", 0), x.rank())]);
  return b.Transpose(x, order);
}

Value Tile(NodeContext& node, Builder& b) {
  Dims repeats = ToDims(node.GetInts("reps"));
  const Value x = b.ExpandToRank(node.GetInput(0), static_cast<int>(repeats.size()));
  repeats.insert(repeats.begin(), x.rank() - repeats.size(), 1);
  return layers::Tile(b, x, repeats);
}

Value Repeat(NodeContext& node, Builder& b) {
  const Value x =
      node.HasAttribute("axis") ? node.GetInput(0) : layers::Reshape(b, node.GetInput(0), {-1});
  const auto repeats = node.GetAttribute<int64_t>("repeats");
  const int axis = ResolveAxis(node.GetInt("axis", 0), x.rank());
  Dims broadcast_dims = x.dims();
  broadcast_dims.insert(broadcast_dims.begin() + axis + 1, repeats);
  Dims dims = x.dims();
  dims[axis] = dims[axis] * repeats;
  return b.Reshape(layers::BroadcastToDims(b, InsertAxis(b, x, axis + 1), broadcast_dims), dims);
}

Value BroadcastTo(NodeContext& node, Builder& b) {
  Dims dims = ToDims(node.GetInts("shape"));
  CheckRank(node.GetInput(0).type(), dims.size());
  std::ranges::replace(dims, Dim(0), Dim(1));  // 0 keeps the input's dimension.
  return layers::BroadcastToDims(b, node.GetInput(0), dims);
}

Value BroadcastAxis(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Axes axes = ResolveAxes(ToDims(node.GetInts("axis")), x.rank());
  const Shape sizes = node.GetInts("size");
  Check(axes.size() == sizes.size(), "axis has {} elements, but size has {}", axes.size(),
        sizes.size());
  Dims dims = x.dims();
  for (size_t i = 0; i < axes.size(); ++i) dims[axes[i]] = sizes[i];
  return layers::BroadcastToDims(b, x, dims);
}

Value BroadcastLike(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(0);
  const Value like = node.GetInput(1);
  const Axes lhs_axes = ResolveAxes(ToDims(node.GetInts("lhs_axes")), x.rank());
  const Axes rhs_axes = ResolveAxes(ToDims(node.GetInts("rhs_axes")), like.rank());
  Check(lhs_axes.size() == rhs_axes.size(), "lhs_axes and rhs_axes differ in length");
  Dims dims = lhs_axes.empty() ? like.dims() : x.dims();
  CheckRank(x.type(), dims.size());
  for (size_t i = 0; i < lhs_axes.size(); ++i) dims[lhs_axes[i]] = like.dims()[rhs_axes[i]];
  return layers::BroadcastToDims(b, x, dims);
}

Value RearrangeBlocks(NodeContext& node, Builder& b, bool to_space) {
  const auto rearrange = to_space ? layers::DepthToSpace : layers::SpaceToDepth;
  const auto block_size = node.GetAttribute<int64_t>("block_size");
  return rearrange(b, node.GetInput(0), block_size, layers::BlockOrder::kBlockMajor);
}

}  // namespace catamount::mxnet::lower
