#include "graph/ops/if.h"

#include "base/check.h"
#include "graph/graph.h"
#include "graph/interpreter.h"
#include "graph/ops/captured_symbols.h"

namespace catamount::op {

std::vector<TensorType> If::Infer(std::span<const TensorType> operands) const {
  for (const auto& branch : {then_branch, else_branch}) {
    Check(branch != nullptr && branch->inputs().size() + 1 == operands.size(),
          "each branch must have {} inputs, one per operand after the condition",
          std::ssize(operands) - 1);
  }
  CheckDType(operands[0], DType::kBool);
  UnifyDims(ComputeProduct(operands[0].dims), 1, "element counts of the condition and a scalar");
  const size_t count = then_branch->outputs().size();
  Check(count == else_branch->outputs().size(), "the branches have {} and {} outputs", count,
        else_branch->outputs().size());

  const Bindings captured = BindCapturedSymbols(symbols, values);
  std::vector<TensorType> results;
  for (size_t i = 0; i < count; ++i) {
    TensorType& result = results.emplace_back(then_branch->outputs()[i]->input(0).type());
    const TensorType& other = else_branch->outputs()[i]->input(0).type();
    CheckType(other, result.dtype, result.rank());
    for (int axis = 0; axis < result.rank(); ++axis) {
      Dim& dim = result.dims[axis];
      dim = dim == other.dims[axis] && IsKnownOutside(dim, captured)
                ? dim.Substitute(captured)
                : MakeDataDependentDim(prefix, i, axis);
    }
  }
  return results;
}

void If::Reference(std::span<const Tensor> operands, std::vector<Tensor>& results) const {
  const Graph& branch = operands[0].values<bool>()[0] ? *then_branch : *else_branch;
  Bindings bindings = BindCapturedSymbols(symbols, values);
  results = Interpret(branch, operands.subspan(1), bindings);
}

}  // namespace catamount::op
