#include <memory>

#include "graph/values.h"
#include "passes/rules.h"

namespace catamount {
namespace {

// layer(x) -> layer(x) with Precision::kExact
std::optional<Value> MarkLayerExact(Builder& builder, Value value) {
  if (!Is<op::Conv, op::Dense>(value) || IsExactLayer(value.node())) return std::nullopt;
  Op layer = op::Dense{op::Precision::kExact};
  if (const auto* conv = value.As<op::Conv>()) {
    layer = op::Conv{conv->window, conv->groups, op::Precision::kExact};
  }
  return builder.Add(std::move(layer), value.node().inputs());
}

}  // namespace

Rule MakeExactLayerRule(const Graph& graph, RoundingAnalysis::Scope scope) {
  const auto analysis = std::make_shared<const RoundingAnalysis>(graph, scope);
  return {"MarkLayerExact", Contract::kExact, [analysis](Builder& builder, Value value) {
            return analysis->IsSensitive(value) ? MarkLayerExact(builder, value) : std::nullopt;
          }};
}

}  // namespace catamount
