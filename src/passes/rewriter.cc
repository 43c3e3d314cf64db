#include "passes/rewriter.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "catamount/error.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

// Rules match backwards, so the first sweep does nearly all the work. Later sweeps find matches
// that a change in a value's users enabled. Real models stay far below both limits.
constexpr int kMaxSweeps = 16;
constexpr int64_t kMaxRewritesPerNode = 100;

std::optional<Value> TryRule(const Rule& rule, Builder& builder, Value value) {
  try {
    return rule.apply(builder, value);
  } catch (const ModelError&) {
    return std::nullopt;
  }
}

/// Returns a key that is equal for two nodes exactly if they compute the same function of their
/// operands, or "" for a node that must not be deduplicated.
std::string GetSignature(const Node& node) {
  constexpr size_t kMaxComparedBytes = 1 << 12;
  const bool is_opaque = HoldsAny<op::Input, op::If, op::Loop, op::Custom>(node.op());
  if (is_opaque || node.types().size() != 1) return {};
  const auto* constant = node.As<op::Constant>();
  if (constant != nullptr && constant->data.size() > kMaxComparedBytes) return {};
  std::string signature = fmt::format("{} {}", GetName(node.op()), FormatAttributes(node.op()));
  if (constant != nullptr) {
    signature.append(reinterpret_cast<const char*>(constant->data.bytes().data()),
                     constant->data.size());
  }
  return signature;
}

}  // namespace

void Rewriter::RunPass(std::string_view name, const std::vector<Rules>& rule_sets, Graph& graph,
                       RoundingAnalysis::Scope scope) {
  pass_name_ = name;
  const std::list<Node>& nodes = graph.nodes();
  const int64_t limit =
      std::min(max_rewrites_, rewrite_count_ + kMaxRewritesPerNode * std::ssize(nodes));
  for (int sweep = 0; sweep < kMaxSweeps; ++sweep) {
    const int64_t previous_count = rewrite_count_;
    RoundingAnalysis rounding(graph, scope);
    for (auto position = nodes.begin(); position != nodes.end() && rewrite_count_ < limit;) {
      CheckInterrupt();
      position = RewriteNode(graph, position, rule_sets, rounding);
    }
    if (rewrite_count_ == previous_count) break;
  }
  EliminateCommonSubexpressions(graph);
  if (observer_.on_pass && scope == RoundingAnalysis::Scope::kModel) {
    observer_.on_pass(name, ToString(graph));
  }
}

Graph::Position Rewriter::RewriteNode(Graph& graph, Graph::Position position,
                                      const std::vector<Rules>& rule_sets,
                                      RoundingAnalysis& rounding) {
  const Node& node = *position;
  const auto next = std::next(position);
  if (node.types().size() != 1 || node.As<op::Constant>() != nullptr) return next;

  // A rule inserts its new nodes between `previous` and `position`.
  const std::list<Node>& nodes = graph.nodes();
  const auto previous = position == nodes.begin() ? nodes.end() : std::prev(position);
  const auto first_new_node = [&] {
    return previous == nodes.end() ? nodes.begin() : std::next(previous);
  };
  Builder builder(graph, node);
  const bool is_sensitive = rounding.IsSensitive(node.result());
  for (const Rules& rules : rule_sets) {
    for (const Rule& rule : rules) {
      if (is_sensitive && rule.contract != Contract::kExact) continue;
      const std::optional<Value> replacement = TryRule(rule, builder, node.result());
      if (replacement) graph.Replace(node.result(), *replacement);
      for (auto new_node = first_new_node(); new_node != position;)
        graph.RemoveIfUnused(*new_node++);
      if (!replacement) continue;
      RecordRewrite(rule.name, node);
      rounding.Update(first_new_node(), position);
      const auto resume = first_new_node() == position ? next : first_new_node();
      graph.RemoveIfUnused(node);
      return resume;
    }
  }
  return next;
}

void Rewriter::EliminateCommonSubexpressions(Graph& graph) {
  std::map<std::pair<std::string, std::vector<Value>>, Value> first_by_key;
  // Equal constants compare as one operand but are not merged, which keeps their user lists short.
  std::map<Value, Value> first_constants;
  for (const Node& node : graph.nodes()) {
    std::string signature = GetSignature(node);
    if (signature.empty()) continue;
    std::vector<Value> operands = node.inputs();
    for (Value& operand : operands) {
      const auto found = first_constants.find(operand);
      if (found != first_constants.end()) operand = found->second;
    }
    const auto [first, is_new] =
        first_by_key.try_emplace({std::move(signature), std::move(operands)}, node.result());
    if (is_new) continue;
    if (node.As<op::Constant>() != nullptr) {
      first_constants.emplace(node.result(), first->second);
    } else if (rewrite_count_ < max_rewrites_) {
      graph.Replace(node.result(), first->second);
      RecordRewrite("EliminateCommonSubexpressions", node);
    }
  }
  graph.RemoveUnused();
}

void Rewriter::RecordRewrite(std::string_view rule, const Node& node) {
  ++rewrite_count_;
  if (observer_.on_rewrite) observer_.on_rewrite({rewrite_count_, pass_name_, rule, node.name()});
}

}  // namespace catamount
