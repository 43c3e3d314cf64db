#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "catamount/debug.h"
#include "graph/builder.h"
#include "graph/rounding_analysis.h"

namespace catamount {

/// The numerical difference that a rule allows between a value and its replacement.
enum class Contract : uint8_t {
  /// Bit-identical, except for the sign of zero and the summation order within one node.
  kExact,
  /// Equal in real arithmetic, and in float32 within a few roundings of the result's terms. A rule
  /// that moves an offset must check HasCancellationRisk. The rewriter never applies such a rule to
  /// a value that RoundingAnalysis finds sensitive.
  kBounded,
};

struct Rule {
  std::string_view name;
  Contract contract;
  /// Matches backwards from `value`, and returns an equivalent value. It may decline at any point,
  /// by returning nullopt or throwing ModelError; the nodes that it built are then removed.
  std::function<std::optional<Value>(Builder& builder, Value value)> apply;
};
using Rules = std::vector<Rule>;

/// A Rule that is named after its function.
#define CATAMOUNT_RULE(contract, function) (Rule{#function, Contract::contract, function})

/// Applies rules to graphs and counts the rewrites. After each rewrite, the graph is well-formed.
class Rewriter {
 public:
  /// Stops rewriting after `max_rewrites` in total, over all passes and graphs.
  explicit Rewriter(std::optional<int64_t> max_rewrites = {}, CompileObserver observer = {})
      : max_rewrites_(max_rewrites.value_or(INT64_MAX)), observer_(std::move(observer)) {}

  /// Tries the rules of `rule_sets`, in order, on every node until a fixed point is reached, and
  /// then eliminates common subexpressions. The work is linear in the graph's size even if rules
  /// undo each other.
  void RunPass(std::string_view name, const std::vector<Rules>& rule_sets, Graph& graph,
               RoundingAnalysis::Scope scope);

  int64_t rewrite_count() const { return rewrite_count_; }

 private:
  /// Applies the first rule that matches the node at `position`. Returns the next node to visit.
  Graph::Position RewriteNode(Graph& graph, Graph::Position position,
                              const std::vector<Rules>& rule_sets, RoundingAnalysis& rounding);
  void EliminateCommonSubexpressions(Graph& graph);
  void RecordRewrite(std::string_view rule, const Node& node);

  int64_t max_rewrites_;
  CompileObserver observer_;
  std::string_view pass_name_;
  int64_t rewrite_count_ = 0;
};

}  // namespace catamount
