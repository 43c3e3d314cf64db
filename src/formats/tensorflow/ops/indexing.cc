// Slicing, concatenation, gathering and padding.
#include "formats/layers/indexing.h"

#include <algorithm>
#include <bitset>
#include <numeric>

#include "base/check.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"
#include "formats/tensorflow/ops/lowerings.h"

namespace catamount::tensorflow::lower {
namespace {

/// The number of output indices that a tensor name can express.
constexpr int64_t kMaxOutputCount = 1 << 16;

std::vector<Value> SplitEvenly(Builder& b, Value x, int axis, int64_t count) {
  Check(count >= 1 && count <= kMaxOutputCount, "the output count must be from 1 to {}, but is {}",
        kMaxOutputCount, count);
  return layers::Split(b, x, axis, Dims(count, FloorDiv(x.dims()[axis], count)));
}

/// Reads the paddings from input 1, which has one row per axis.
op::Pad ReadPad(NodeContext& node) {
  const Dims paddings = node.GetInputDims(1);
  const size_t rank = node.GetInput(0).rank();
  Check(paddings.size() == 2 * rank, "expected {} padding values, but got {}", 2 * rank,
        paddings.size());
  op::Pad pad;
  for (size_t axis = 0; axis < rank; ++axis) {
    pad.before.push_back(paddings[2 * axis]);
    pad.after.push_back(paddings[2 * axis + 1]);
  }
  return pad;
}

}  // namespace

Value Slice(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Dims starts = node.GetInputDims(1);
  const Dims counts = node.GetInputDims(2);
  CheckRank(x.type(), starts.size());
  CheckRank(x.type(), counts.size());
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim remainder = x.dims()[axis] - starts[axis];
    x = b.Slice(x, axis, starts[axis], counts[axis] == -1 ? remainder : counts[axis]);
  }
  return x;
}

// Element i of the bounds and bit i of each mask describe term i of a Python subscript.
Value StridedSlice(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  const Dims starts = node.GetInputDims(1);
  const Dims ends = node.GetInputDims(2);
  const Shape steps = ToShape(node.GetInputDims(3));
  const int term_count = static_cast<int>(starts.size());
  Check(term_count <= 32 && ends.size() == starts.size() && steps.size() == starts.size(),
        "begin, end and strides must have the same size, at most 32, but have {}, {} and {}",
        term_count, ends.size(), steps.size());
  const auto read_mask = [&](std::string_view name) {
    return std::bitset<32>(node.GetInt(name, 0) & ((int64_t{1} << term_count) - 1));
  };
  const auto open_start = read_mask("begin_mask");
  const auto open_end = read_mask("end_mask");
  const auto ellipsis = read_mask("ellipsis_mask");
  const auto new_axis = read_mask("new_axis_mask") & ~ellipsis;
  const auto shrink_axis = read_mask("shrink_axis_mask");
  const int ellipsis_rank = x.rank() - term_count + static_cast<int>((ellipsis | new_axis).count());
  Check(ellipsis.count() <= 1 && ellipsis_rank >= 0, "the slice specification is invalid for {}",
        ToString(x.type()));

  Dims dims;
  int axis = 0;
  for (int i = 0; i < term_count; ++i) {
    if (ellipsis[i]) {
      for (const int end = axis + ellipsis_rank; axis < end; ++axis) dims.push_back(x.dims()[axis]);
    } else if (new_axis[i]) {
      dims.emplace_back(1);
    } else if (shrink_axis[i]) {
      x = b.Slice(x, axis, ResolveIndex(starts[i], x.dims()[axis]), 1);
      ++axis;
    } else {
      const int64_t open_bound = steps[i] > 0 ? layers::kMaxSliceBound : -layers::kMaxSliceBound;
      const Dim first = steps[i] > 0 ? 0 : layers::kMaxSliceBound;
      x = layers::Slice(b, x, axis, open_start[i] ? first : starts[i],
                        open_end[i] ? open_bound : ends[i], steps[i]);
      dims.push_back(x.dims()[axis++]);
    }
  }
  dims.insert(dims.end(), x.dims().begin() + axis, x.dims().end());
  return b.Reshape(x, dims);
}

Value Reverse(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  for (const int axis : ResolveAxes(node.GetInputDims(1), x.rank())) {
    x = ReverseAxis(b, x, axis);
  }
  return x;
}

Value Split(NodeContext& node, Builder& b) {
  const Value x = node.GetInput(1);
  return node.SetOutputs(
      SplitEvenly(b, x, ResolveAxis(node.GetInputInt(0), x.rank()), node.GetInt("num_split", 0)));
}

Value SplitV(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("num_split");
  const Value x = node.GetInput(0);
  const int axis = ResolveAxis(node.GetInputInt(2), x.rank());
  Dims lengths = node.GetInputDims(1);
  if (const auto remainder = std::ranges::find(lengths, Dim(-1)); remainder != lengths.end()) {
    *remainder = 0;
    *remainder = x.dims()[axis] - std::accumulate(lengths.begin(), lengths.end(), Dim());
  }
  return node.SetOutputs(layers::Split(b, x, axis, lengths));
}

Value Unpack(NodeContext& node, Builder& b) {
  const int axis = ResolveAxis(node.GetInt("axis", 0), node.GetInput(0).rank());
  std::vector<Value> parts = SplitEvenly(b, node.GetInput(0), axis, node.GetInt("num", 0));
  for (Value& part : parts) part = DropAxes(b, part, {axis});
  return node.SetOutputs(parts);
}

Value Pack(NodeContext& node, Builder& b) {
  return layers::Stack(b, node.GetInputs(), node.GetInt("axis", 0));
}

Value Concat(NodeContext& node, Builder& b, bool axis_comes_first) {
  std::vector<Value> parts = node.GetInputs();
  Check(parts.size() > 1, "expected a tensor and an axis, but got only one input");
  const int axis_input = axis_comes_first ? 0 : static_cast<int>(parts.size()) - 1;
  parts.erase(parts.begin() + axis_input);
  return layers::Concat(b, parts, node.GetInputInt(axis_input));
}

Value Gather(NodeContext& node, Builder& b) {
  node.IgnoreAttribute("validate_indices");
  Check(node.GetInt("batch_dims", 0) == 0, "batch_dims is not supported");
  const int64_t axis = node.HasInput(2) ? node.GetInputInt(2) : 0;
  return layers::Gather(b, node.constant_folder(), node.GetInput(0), node.GetInput(1), axis);
}

Value Pad(NodeContext& node, Builder& b) {
  op::Pad pad = ReadPad(node);
  if (node.HasInput(2)) pad.value = node.GetInputNumber(2);
  return b.Add(pad, {node.GetInput(0)});
}

Value MirrorPad(NodeContext& node, Builder& b) {
  Value x = node.GetInput(0);
  op::Pad pad = ReadPad(node);
  pad.mode = op::Pad::Mode::kReflect;
  const std::string mode = node.GetString("mode");
  if (mode == "REFLECT") return b.Add(pad, {x});
  Check(mode == "SYMMETRIC", "the mode '{}' is not supported", mode);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto slice_reversed = [&](const Dim& end, const Dim& count) {
      return b.Slice(x, axis, end - 1, count, -1);
    };
    if (pad.before[axis] == 0 && pad.after[axis] == 0) continue;
    x = layers::Concat(b,
                       {slice_reversed(pad.before[axis], pad.before[axis]), x,
                        slice_reversed(x.dims()[axis], pad.after[axis])},
                       axis);
  }
  return x;
}

}  // namespace catamount::tensorflow::lower
