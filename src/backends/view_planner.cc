#include "backends/view_planner.h"

#include <algorithm>
#include <ranges>

#include "base/check.h"
#include "base/shape.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

/// Returns the slice of `output` that holds each input of `concat`.
std::vector<std::pair<Value, View>> SliceByInput(const Node& concat, const View& output) {
  const int axis = concat.As<op::Concat>()->axis;
  std::vector<std::pair<Value, View>> slices;
  int64_t start = 0;
  for (const Value input : concat.inputs()) {
    slices.emplace_back(input, output.SliceAxis(axis, start, GetShape(input)[axis]));
    start += GetShape(input)[axis];
  }
  return slices;
}

}  // namespace

ViewPlanner::ViewPlanner(const Graph& graph, const StoragePolicy& policy, int64_t max_element_count)
    : graph_(graph),
      max_element_count_(max_element_count),
      storage_types_(AssignStorageTypes(graph, policy)) {
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    const Value input = graph.inputs()[i]->result();
    SetView(input, AddBuffer(input, Buffer::Kind::kInput, i));
  }
  for (const Node* output : graph.outputs()) {
    outputs_.push_back(AddBuffer(output->input(0), Buffer::Kind::kOutput, outputs_.size()));
    AddOutputAlias(output->input(0), outputs_.back());
  }
  for (const Node& node : graph.nodes() | std::views::reverse) {
    if (node.As<op::Concat>() != nullptr) {
      AssignConcatAliases(node);
    } else if (node.As<op::Reshape>() != nullptr && aliases_.contains(node.result())) {
      const auto alias = aliases_.at(node.result()).TryReshape(GetShape(node.input(0)));
      if (alias) AddOutputAlias(node.input(0), *alias);
    }
  }
}

void ViewPlanner::AssignConcatAliases(const Node& concat) {
  const Value result = concat.result();
  // The inputs may be adjacent already, as a part of a longer concatenation.
  if (const auto first = aliases_.find(concat.input(0)); first != aliases_.end()) {
    View span = first->second;
    span.shape = GetShape(result);
    const auto is_aliased = [&](const auto& slice) {
      return aliases_.contains(slice.first) &&
             aliases_.at(slice.first).HasSameElements(slice.second);
    };
    if (std::ranges::all_of(SliceByInput(concat, span), is_aliased)) AddOutputAlias(result, span);
  }
  if (!aliases_.contains(result)) AddOutputAlias(result, AddBuffer(result));
  for (const auto& [input, slice] : SliceByInput(concat, aliases_.at(result))) {
    AddOutputAlias(input, slice);
  }
}

StorageType ViewPlanner::GetAssignedStorage(Value value) const {
  const auto assigned = storage_types_.find(value);
  return assigned == storage_types_.end() ? GetStorageType(value.dtype()) : assigned->second;
}

View ViewPlanner::AddBuffer(Buffer::Kind kind, size_t index, const Shape& shape,
                            StorageType storage) {
  if (CountElements(shape) > max_element_count_) {
    Fail("a tensor of shape {} exceeds the back end's limit of {} elements", ToString(shape),
         max_element_count_);
  }
  buffers_.push_back({kind, storage, CountElements(shape) * GetElementSize(storage), index});
  return {static_cast<BufferId>(buffers_.size()) - 1, 0, shape, GetContiguousStrides(shape),
          storage};
}

View ViewPlanner::AddBuffer(Value value, Buffer::Kind kind, size_t index) {
  return AddBuffer(kind, index, GetShape(value), GetAssignedStorage(value));
}

View ViewPlanner::GetView(Value value) {
  if (Is<op::Constant>(value) && !views_.contains(value)) SetView(value, AddGraphConstant(value));
  return views_.at(value);
}

View ViewPlanner::AllocateOutput(Value value,
                                 const std::function<bool(const View&)>& accepts_alias) {
  const auto alias = aliases_.find(value);
  const bool uses_alias = alias != aliases_.end() &&
                          (alias->second.storage == GetAssignedStorage(value) ||
                           alias->second.storage == StorageType::kFloat32) &&
                          (!accepts_alias || accepts_alias(alias->second));
  return views_[value] = uses_alias ? alias->second : AddBuffer(value);
}

void ViewPlanner::Copy(const View& from, const View& to) {
  if (CountElements(from.shape) > 0 && !from.HasSameElements(to)) EmitCopy(from, to);
}

View ViewPlanner::MakeCopy(const View& view) {
  View copy = AllocateTemporary(view.shape, view.storage);
  Copy(view, copy);
  return copy;
}

bool ViewPlanner::TryLowerView(const Node& node) {
  const Value result = node.result();
  if (const auto* transpose = node.As<op::Transpose>()) {
    SetView(result, GetView(node.input(0)).Permute(*transpose));
  } else if (const auto* slice = node.As<op::Slice>()) {
    const View input = GetView(node.input(0));
    SetView(result, input.SliceAxis(slice->axis, slice->start.number(), slice->count.number(),
                                    slice->step));
  } else if (Is<op::Broadcast>(result)) {
    SetView(result, GetView(node.input(0)).BroadcastTo(GetShape(result)));
  } else if (Is<op::Concat>(result)) {
    for (const auto& [input, destination] : SliceByInput(node, AllocateOutput(result))) {
      Copy(GetView(input), destination);
    }
  } else if (Is<op::Reshape>(result)) {
    const View input = GetView(node.input(0));
    const auto can_reshape = [&](const View& to) { return to.TryReshape(input.shape).has_value(); };
    if (const std::optional<View> view = input.TryReshape(GetShape(result))) {
      SetView(result, *view);
    } else {
      Copy(input, AllocateOutput(result, can_reshape).TryReshape(input.shape).value());
    }
  } else {
    return false;
  }
  return true;
}

void ViewPlanner::LowerRegion(const Node& first, Value result,
                              const std::function<void()>& emit_steps) {
  CheckInterrupt();
  layer_name_ = first.name();
  WithErrorContext(fmt::format("layer '{}'", first.name()), [&] {
    if (IsEmpty(result)) {
      AllocateOutput(result, &View::IsContiguous);
      return;
    }
    Check(!HasEmptyOperand(first), "an operand is empty at these sizes");
    if (!TryLowerView(first)) emit_steps();
  });
}

std::vector<Buffer> ViewPlanner::FinishBuffers() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    layer_name_ = graph_.outputs()[i]->name();
    Copy(GetView(graph_.outputs()[i]->input(0)), outputs_[i]);
  }
  return std::move(buffers_);
}

}  // namespace catamount
