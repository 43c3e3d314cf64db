#include "formats/onnx/writer/layout_tracker.h"

#include <algorithm>

#include "formats/lowering.h"
#include "graph/reshape_blocks.h"

namespace catamount::onnx::writer {
namespace {

/// Removes the unit axes from `layout`, since they do not affect the element order.
Axes DropUnitAxes(Axes layout, const Dims& dims) {
  std::erase_if(layout, [&](int axis) { return dims[axis] == 1; });
  return layout;
}

/// Reinserts the unit axes of `dims` into `significant`. If possible, it picks the layout that
/// permutes `dims` to `preferred`.
Axes RestoreUnitAxes(Axes significant, const Dims& dims, const Dims& preferred) {
  const bool fits = dims.size() == preferred.size() &&
                    Permute(dims, significant) == Permute(preferred, GetNonUnitAxes(preferred));
  auto unit = preferred.begin();
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) continue;
    int64_t index = axis == 0 ? 0 : FindAxis(axis - 1, significant) + 1;
    if (fits) {
      unit = std::find(unit, preferred.end(), 1);
      index = unit++ - preferred.begin();
    }
    significant.insert(significant.begin() + index, axis);
  }
  return significant;
}

}  // namespace

Axes GetIdentity(int rank) { return MakeAxisRange(0, rank); }

Axes GetNchwLayout(int rank) { return op::Transpose::MoveAxesLast({1}, rank).GetInverse().order; }

int FindAxis(int axis, const Axes& layout) {
  return static_cast<int>(std::ranges::find(layout, axis) - layout.begin());
}

Dims Permute(const Dims& dims, const Axes& layout) { return op::Transpose{layout}.Apply(dims); }

void LayoutTracker::Set(Value value, const std::string& tensor, const Axes& layout) {
  Set(value, tensor, layout, Permute(value.dims(), layout));
}

void LayoutTracker::Set(Value value, const std::string& tensor, const Axes& layout,
                        const Dims& dims) {
  records_[value] = {tensor, layout, dims};
  shapes_->BindSymbols(tensor, dims);
}

const LayoutTracker::Record& LayoutTracker::GetRecord(Value value) {
  if (!records_.contains(value))
    Set(value, GetTensor(value, GetIdentity(value.rank())), GetIdentity(value.rank()));
  return records_.at(value);
}

void LayoutTracker::FollowTranspose(const Node& node) {
  Record record = GetRecord(node.input(0));
  for (int& axis : record.layout) axis = FindAxis(axis, node.As<op::Transpose>()->order);
  records_[node.result()] = std::move(record);
}

// The blocks of the reshape keep their order in the operand's layout.
void LayoutTracker::FollowReshape(const Node& node) {
  const Value x = node.input(0);
  const Dims& dims = node.result().dims();
  const Axes layout = GetRecord(x).layout;
  std::vector<ReshapeBlock> blocks = FindReshapeBlocks(x.dims(), dims);
  std::ranges::sort(blocks, {}, [&](const ReshapeBlock& block) {
    return std::ranges::find_first_of(layout, block.from) - layout.begin();
  });
  ReshapeBlock all;
  for (const auto& [from, to] : blocks) {
    all.from.insert(all.from.end(), from.begin(), from.end());
    all.to.insert(all.to.end(), to.begin(), to.end());
  }
  Record record = Reorder(x, MakePartialPermutation(all.from, x.rank()));
  record.layout = RestoreUnitAxes(all.to, dims, record.dims);
  records_[node.result()] = std::move(record);
}

Axes LayoutTracker::Get(Value value) const {
  const auto found = records_.find(value);
  return found == records_.end() ? GetIdentity(value.rank()) : found->second.layout;
}

Axes LayoutTracker::ChooseCommon(std::span<const Value> values) const {
  // On a tie, prefer a convolution's layout, since another convolution is likely to follow.
  return Get(std::ranges::max(values, {}, [this](Value value) {
    return std::tuple(value.As<op::Constant>() == nullptr, GetNonUnitAxes(value.dims()).size(),
                      Get(value) != GetIdentity(value.rank()));
  }));
}

LayoutTracker::Record LayoutTracker::Reorder(Value value, const Axes& layout) {
  const Record& record = GetRecord(value);
  if (DropUnitAxes(record.layout, value.dims()) == DropUnitAxes(layout, value.dims()))
    return record;
  Record& moved = transposed_[{value, layout}];
  if (moved.tensor.empty()) {
    Shape permutation;
    for (const int axis : layout) permutation.push_back(FindAxis(axis, record.layout));
    moved = {builder_->Add("Transpose", {GetTensor(value, record.layout)}, {{"perm", permutation}}),
             layout, Permute(value.dims(), layout)};
  }
  return moved;
}

std::string LayoutTracker::GetTensor(Value value, const Axes& layout, std::string_view role) {
  return GetTensor(value, layout, Permute(value.dims(), layout), role);
}

std::string LayoutTracker::GetTensor(Value value, const Axes& layout, const Dims& dims,
                                     std::string_view role) {
  if (const auto* constant = value.As<op::Constant>()) {
    std::string& name = constants_[{value, layout, ToShape(dims)}];
    if (!name.empty()) return name;
    return name = builder_->AddConstant(role, [stored = *constant, layout, shape = ToShape(dims)] {
      return Evaluate(op::Transpose{layout}, {stored.Load()})[0].Reshaped(shape);
    });
  }
  const Record record = Reorder(value, layout);
  std::string& name = reshaped_[{record.tensor, ToString(dims)}];
  if (name.empty()) name = shapes_->Reshape(record.tensor, record.dims, dims);
  return name;
}

}  // namespace catamount::onnx::writer
