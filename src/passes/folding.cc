#include <algorithm>
#include <memory>

#include "base/limits.h"
#include "catamount/error.h"
#include "graph/cost.h"
#include "graph/values.h"
#include "passes/rules.h"

namespace catamount {
namespace {

// A small model file can request unbounded memory and time. So a folded result may exceed its
// operands only by kGrowthFactor, and all folding shares a budget proportional to the weights.
constexpr int64_t kGrowthFactor = 8;
constexpr double kOperationsPerByte = 16;

struct FoldingBudget {
  int64_t bytes = kMaxFoldedBytes;  ///< The remaining allowed growth of the constants.
  double operations = kMaxFoldedOperations;
};

bool DependsOnlyOnConstants(Value value) {
  if (Is<op::Input, op::If, op::Loop, op::RoiAlign, op::Custom>(value) || !IsStatic(value.dims()) ||
      !std::ranges::all_of(value.node().inputs(), Is<op::Constant>)) {
    return false;
  }
  std::set<std::string> symbols;
  CollectSymbols(value.node().op(), symbols);
  return symbols.empty();
}

std::optional<Value> FoldConstant(Builder& builder, Value value, FoldingBudget& budget) {
  if (!DependsOnlyOnConstants(value)) return std::nullopt;
  int64_t operand_bytes = 0;
  int64_t freed_bytes = 0;
  std::vector<Tensor> operands;
  for (const Value operand : value.node().inputs()) {
    operand_bytes += GetByteSize(operand);
    if (operand.has_one_use()) freed_bytes += GetByteSize(operand);
    operands.push_back(LoadConstant(operand));
  }
  const int64_t result_bytes = GetByteSize(value);
  const double operations = EstimateReferenceCost(value.node());
  if (result_bytes > kGrowthFactor * operand_bytes + kMaxFoldedResultBytes ||
      result_bytes - freed_bytes > budget.bytes || operations > budget.operations) {
    return std::nullopt;
  }
  budget.operations -= operations;
  try {
    const Value folded = builder.Constant(Evaluate(value.node().op(), operands)[0]);
    budget.bytes -= result_bytes - freed_bytes;
    return folded;
  } catch (const InputError&) {
    return std::nullopt;  // For example, a division by zero is an error only if it is executed.
  }
}

}  // namespace

Rule MakeFoldingRule(const Graph& graph) {
  const auto budget = std::make_shared<FoldingBudget>();
  for (const Node& node : graph.nodes()) {
    if (node.As<op::Constant>() == nullptr) continue;
    budget->bytes += kGrowthFactor * GetByteSize(node.result());
    budget->operations += kOperationsPerByte * static_cast<double>(GetByteSize(node.result()));
  }
  return {"FoldConstant", Contract::kExact, [budget](Builder& builder, Value value) {
            return FoldConstant(builder, value, *budget);
          }};
}

}  // namespace catamount
