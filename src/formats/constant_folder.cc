#include "formats/constant_folder.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"
#include "base/option_names.h"
#include "base/shape.h"
#include "graph/cost.h"

namespace catamount {
namespace {

[[noreturn]] void FailNeedsStaticShape() {
  Fail(
      "it depends on a dynamic dimension in a way that cannot be represented symbolically; set the "
      "input's shape with {}",
      kShapesOption);
}

}  // namespace

bool ConstantFolder::IsFixed(Value value) {
  const auto is_fixed = [&](Value input) { return fixed_.contains(&input.node()); };
  const auto& nodes = graph_->nodes();
  auto node = last_seen_ != nullptr ? std::next(Graph::GetPosition(*last_seen_)) : nodes.begin();
  for (; node != nodes.end(); ++node) {
    last_seen_ = &*node;
    const bool is_variable = HoldsAny<op::Input, op::Custom>(node->op());
    if (!is_variable && std::ranges::all_of(node->inputs(), is_fixed)) fixed_.insert(last_seen_);
  }
  return is_fixed(value);
}

std::optional<KnownTensor> ConstantFolder::Fold(const Node& node) {
  if (node.types().size() != 1 || !IsStatic(node.types()[0].dims)) return std::nullopt;
  std::vector<const KnownTensor*> operands;
  for (const Value input : node.inputs()) {
    const std::optional<KnownTensor>& operand = known_.at(&input.node());
    if (!operand) return std::nullopt;
    operands.push_back(&*operand);
  }
  if (node.As<op::Constant>() == nullptr) {
    const int64_t elements = CountElements(ToShape(node.types()[0].dims));
    const double operations = *operations_ + EstimateReferenceCost(node);
    if (elements > kMaxKnownElements - elements_ || operations > kMaxKnownOperations) {
      return std::nullopt;
    }
    elements_ += elements;
    *operations_ = operations;
  }
  try {
    std::optional<KnownTensor> result = EvaluateKnown(node.op(), operands);
    if (result) nonzero_symbols_->merge(result->nonzero_symbols);
    return result;
  } catch (const InputError& error) {
    Fail("layer '{}': {}", node.name(), error.what());  // The invalid values are in the model.
  }
}

const KnownTensor* ConstantFolder::Find(Value value) {
  if (!IsFixed(value)) return nullptr;
  // An explicit stack, because the graph may be far deeper than the call stack allows.
  std::vector<const Node*> pending = {&value.node()};
  while (!pending.empty()) {
    const Node* node = pending.back();
    const size_t pending_count = pending.size();
    if (!known_.contains(node)) {
      for (const Value input : node->inputs()) {
        if (!known_.contains(&input.node())) pending.push_back(&input.node());
      }
      if (pending.size() > pending_count) continue;
      known_.emplace(node, Fold(*node));
    }
    pending.pop_back();
  }
  const std::optional<KnownTensor>& known = known_.at(&value.node());
  return known ? &*known : nullptr;
}

const Tensor* ConstantFolder::FindConstant(Value value) {
  const KnownTensor* known = Find(value);
  return known != nullptr && known->symbolic.empty() ? &known->numbers : nullptr;
}

const KnownTensor& ConstantFolder::Require(Value value) {
  Check(IsFixed(value), "it depends on the data, but must follow from constants and shapes");
  const KnownTensor* known = Find(value);
  if (known == nullptr && !graph_->GetSymbols().empty()) FailNeedsStaticShape();
  Check(known != nullptr, "it is too costly to evaluate at import time");
  return *known;
}

Dims ConstantFolder::ToDims(Value value) {
  constexpr int64_t kMaxDimCount = 1 << 16;
  const KnownTensor& known = Require(value);
  Check(known.numbers.size() <= kMaxDimCount, "it has {} elements; the limit is {}",
        known.numbers.size(), kMaxDimCount);
  const std::optional<Dims> dims = known.ToDims();
  if (!known.symbolic.empty() && !dims) FailNeedsStaticShape();
  Check(dims.has_value(), "it must hold integers");
  return *dims;
}

Tensor ConstantFolder::ToTensor(Value value) {
  const KnownTensor& known = Require(value);
  if (!known.symbolic.empty()) FailNeedsStaticShape();
  return known.numbers;
}

bool ConstantFolder::CanRebuild(Value value) {
  const bool is_small =
      IsStatic(value.dims()) && ComputeProduct(value.dims()).number() <= KnownTensor::kMaxSymbolic;
  const KnownTensor* known = is_small ? Find(value) : nullptr;
  return known != nullptr && (known->symbolic.empty() || known->ToDims());
}

std::optional<Value> ConstantFolder::Rebuild(Value value, Builder& builder) {
  if (!CanRebuild(value)) return std::nullopt;
  const KnownTensor& known = Require(value);
  if (known.symbolic.empty()) return builder.Constant(known.numbers);
  const Value sizes = builder.Add(op::Sizes{ToDims(value)});
  return builder.Cast(builder.Reshape(sizes, value.dims()), value.dtype());
}

void ConstantFolder::Finish() {
  std::vector<const Node*> arithmetic;
  std::unordered_set<const Node*> members;
  const auto is_member = [&](const Node* node) { return members.contains(node); };
  for (const Node& node : graph_->nodes()) {
    const bool reads_sizes =
        node.As<op::Sizes>() != nullptr ||
        std::ranges::any_of(node.inputs(), is_member, [](Value input) { return &input.node(); });
    // RoundFloat is kept, because folding ignores its effect on a symbolic value.
    if (reads_sizes && node.types().size() == 1 && node.As<op::RoundFloat>() == nullptr &&
        CanRebuild(node.result())) {
      arithmetic.push_back(&node);
      members.insert(&node);
    }
  }
  for (const Node* node : arithmetic) {
    if (std::ranges::all_of(node->users(), is_member)) continue;
    Builder builder(*graph_, *node);
    if (const auto rebuilt = Rebuild(node->result(), builder))
      graph_->Replace(node->result(), *rebuilt);
  }
  graph_->RemoveUnused();
}

}  // namespace catamount
