#include "graph/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "base/check.h"
#include "base/limits.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

/// Returns the symbols that are bound by running `node`.
std::set<std::string> GetDefinedSymbols(const Node& node) {
  std::set<std::string> defined;
  if (const auto* non_zero = node.As<op::NonZero>()) defined.insert(non_zero->count);
  if (const auto* length = node.As<op::Length>()) defined.insert(length->symbol);
  if (const auto* custom = node.As<op::Custom>()) {
    defined.insert(custom->defined_symbols.begin(), custom->defined_symbols.end());
  }
  if (!GetSubgraphs(node.op()).empty()) {
    for (const TensorType& type : node.types()) {
      for (const Dim& dim : type.dims) dim.CollectSymbols(defined);
    }
    std::set<std::string> outer;
    CollectSymbols(node.op(), outer);
    for (const std::string& name : outer) defined.erase(name);
  }
  return defined;
}

bool HasNoConsumer(const Node& node) {
  return node.users().empty() && !HoldsAny<op::Input, op::Output>(node.op());
}

bool IsUnused(const Node& node) { return HasNoConsumer(node) && GetDefinedSymbols(node).empty(); }

/// If the operands of `node` are downsampled by a stride that does not divide an input dimension,
/// says so. That is the usual reason why a skip connection does not match an upsampled tensor.
std::string ExplainShapeMismatch(const Node& node, const Bindings& bindings) {
  if (!HoldsAny<op::Concat, op::Binary>(node.op())) return "";
  std::map<std::string, int64_t> strides;
  for (const Value input : node.inputs()) {
    for (const Dim& dim : input.dims()) dim.CollectDivisors(strides);
  }
  std::string text;
  for (const auto& [name, stride] : strides) {
    const Dim size = Dim::Symbol(name).Substitute(bindings);
    if (!size.is_number() || size.number() % stride == 0) continue;
    text +=
        fmt::format("; the input dimension '{}' is {}, not a multiple of {}", name, size, stride);
  }
  return text;
}

}  // namespace

const Node& Graph::Insert(Position position, std::string name, Op op, std::vector<Value> inputs) {
  CheckInterrupt();
  Check(nodes_.size() < kMaxNodes, "the graph exceeds the limit of {} nodes", kMaxNodes);
  std::vector<TensorType> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(), &Value::type);
  std::vector<TensorType> types =
      WithErrorContext(GetName(op), [&] { return Infer(op, operands); });

  const auto node = nodes_.emplace(position);
  node->name_ = std::move(name);
  node->op_ = std::move(op);
  node->inputs_ = std::move(inputs);
  node->types_ = std::move(types);
  node->position_ = node;
  for (const Value input : node->inputs_) input.node().position_->users_.push_back(&*node);
  if (node->As<op::Input>() != nullptr) inputs_.push_back(&*node);
  if (node->As<op::Output>() != nullptr) outputs_.push_back(&*node);
  return *node;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it changes this graph's nodes.
void Graph::Replace(Value old, Value replacement) {
  Check<Error>(old.dtype() == replacement.dtype() && old.rank() == replacement.rank(),
               "a rewrite replaces a value by one of another element type or rank");
  for (int axis = 0; axis < old.rank(); ++axis) {
    UnifyDims(old.dims()[axis], replacement.dims()[axis], "dimensions before and after a rewrite");
  }
  for (const Node* user : std::exchange(old.node().position_->users_, {})) {
    std::vector<Value>& inputs = user->position_->inputs_;
    const auto use = std::ranges::find(inputs, old);
    if (use != inputs.end()) *use = replacement;
    // A user of only the other results remains a user of the old node.
    (use != inputs.end() ? replacement : old).node().position_->users_.push_back(user);
  }
}

Graph::Position Graph::Erase(const Node& node) {
  for (const Value input : node.inputs_) {
    std::vector<const Node*>& users = input.node().position_->users_;
    users.erase(std::ranges::find(users, &node));
  }
  return nodes_.erase(node.position_);
}

void Graph::RemoveIfUnused(const Node& node) {
  if (!IsUnused(node)) return;
  std::set<const Node*> unused = {&node};
  while (!unused.empty()) {
    const Node& next = *unused.extract(unused.begin()).value();
    const std::vector<Value> inputs = next.inputs_;
    Erase(next);
    for (const Value input : inputs) {
      if (IsUnused(input.node())) unused.insert(&input.node());
    }
  }
}

void Graph::RemoveUnused() {
  std::set<std::string> needed;
  for (auto position = nodes_.cend(); position != nodes_.cbegin();) {
    const Node& node = *--position;
    size_t needed_count = 0;
    for (const std::string& name : GetDefinedSymbols(node)) needed_count += needed.erase(name);
    if (needed_count == 0 && HasNoConsumer(node)) {
      position = Erase(node);
    } else {
      CollectSymbols(node.op_, needed);
    }
  }
}

Graph Graph::Copy(const NodeCopier& copier) const {
  Graph copy;
  std::unordered_map<const Node*, const Node*> copies;
  for (const Node& node : nodes_) {
    std::vector<Value> operands = node.inputs_;
    for (Value& operand : operands) operand = copies.at(&operand.node())->result(operand.index());
    copies[&node] = &copier(copy, node, std::move(operands));
  }
  copy.inputs_ = inputs_;
  for (const Node*& input : copy.inputs_) input = copies.at(input);
  copy.outputs_ = outputs_;
  for (const Node*& output : copy.outputs_) output = copies.at(output);
  return copy;
}

Graph Graph::Bind(const Bindings& bindings) const {
  return Copy([&](Graph& bound, const Node& node, std::vector<Value> operands) -> const Node& {
    try {
      return bound.Append(node.name_, Substitute(node.op_, bindings), std::move(operands));
    } catch (const ModelError& error) {
      Fail("layer '{}': {}{}", node.name_, error.what(), ExplainShapeMismatch(node, bindings));
    }
  });
}

std::set<std::string> Graph::GetSymbols() const {
  std::set<std::string> names;
  for (const Node& node : nodes_) {
    CollectSymbols(node.op_, names);
    for (const TensorType& type : node.types_) {
      for (const Dim& dim : type.dims) dim.CollectSymbols(names);
    }
  }
  return names;
}

std::string ToString(const Graph& graph, const std::string& indent) {
  std::map<Value, size_t> value_ids;
  std::string text;
  for (const Node& node : graph.nodes()) {
    std::string line = indent;
    for (int i = 0; i < std::ssize(node.types()); ++i) {
      const size_t number = value_ids.size();
      value_ids[node.result(i)] = number;
      line += fmt::format("%{}: {} {}", number, ToString(node.types()[i]),
                          i + 1 == std::ssize(node.types()) ? "= " : "");
    }
    std::vector<size_t> operands;
    for (const Value input : node.inputs()) operands.push_back(value_ids.at(input));
    line += fmt::format("{}({}{}) {}  # {}", GetName(node.op()), operands.empty() ? "" : "%",
                        fmt::join(operands, ", %"), FormatAttributes(node.op()), node.name());
    text += EscapeControlCharacters(line) + '\n';
    for (const Graph* subgraph : GetSubgraphs(node.op())) {
      text += fmt::format("{0}  subgraph:\n{1}", indent, ToString(*subgraph, indent + "    "));
    }
  }
  return text;
}

}  // namespace catamount
