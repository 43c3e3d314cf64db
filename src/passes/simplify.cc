#include "passes/simplify.h"

#include <algorithm>

#include "graph/values.h"
#include "passes/rules.h"

namespace catamount {
namespace {

using Scope = RoundingAnalysis::Scope;

/// Returns `rule`, disabled for Dequantize nodes.
Rule SkipDequantize(Rule rule) {
  rule.apply = [apply = rule.apply](Builder& builder, Value value) {
    return Is<op::Dequantize>(value) ? std::nullopt : apply(builder, value);
  };
  return rule;
}

void RunPipeline(Graph& graph, Scope scope, Rewriter& rewriter);

/// Runs the pipeline on the branches of each If and the body of each Loop.
void SimplifySubgraphs(Graph& graph, Rewriter& rewriter) {
  const auto simplify = [&](const Graph& subgraph) {
    Graph copy = subgraph.Clone();
    RunPipeline(copy, Scope::kSubgraph, rewriter);
    return copy;
  };
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) {
    const Node& node = *next++;
    if (GetSubgraphs(node.op()).empty()) continue;
    // The new node follows the old one, so later uses of their symbols refer to the new node.
    const Node& new_node =
        graph.Insert(next, node.name(), TransformSubgraphs(node.op(), simplify), node.inputs());
    for (int i = 0; i < std::ssize(node.types()); ++i) {
      graph.Replace(node.result(i), new_node.result(i));
    }
  }
  graph.RemoveUnused();
}

void RunPipeline(Graph& graph, Scope scope, Rewriter& rewriter) {
  graph.RemoveUnused();
  SimplifySubgraphs(graph, rewriter);

  const Rule folding = MakeFoldingRule(graph);
  const auto run = [&](std::string_view name, std::vector<Rules> rule_sets, const Rule& fold) {
    rule_sets.insert(rule_sets.begin(), {GetIdentityRules(), Rules{fold}, GetCanonicalRules()});
    rewriter.RunPass(name, rule_sets, graph, scope);
  };
  // Integer layers must be matched before their weights are folded into floats.
  if (std::ranges::any_of(graph.nodes(), &Node::As<op::Dequantize>)) {
    run("fuse_qdq",
        {GetGatherRules(), GetQuantizedRules(), GetWindowRules(), GetIntegerLayerRules()},
        SkipDequantize(folding));
  }
  run("canonicalize", {GetGatherRules()}, folding);
  // Patterns are matched before transposes move into them, and again after they have moved out.
  run("fuse_patterns", {GetActivationRules(), GetNormalizationRules(), GetAttentionRules()},
      folding);
  run("sink_transposes",
      {GetActivationRules(), GetNormalizationRules(), GetAttentionRules(), GetTransposeRules(),
       GetReshapeRules(), GetWindowRules(), GetQuantizedRules()},
      folding);
  run("fold_scales", {GetScaleRules(), GetReshapeRules()}, folding);
  run("lower", {GetStrideRules(), GetLoweringRules()}, folding);
  rewriter.RunPass("mark_exact_layers", {Rules{MakeExactLayerRule(graph, scope)}}, graph, scope);
}

}  // namespace

int64_t Simplify(Graph& graph, Rewriter rewriter) {
  RunPipeline(graph, Scope::kModel, rewriter);
  return rewriter.rewrite_count();
}

}  // namespace catamount
