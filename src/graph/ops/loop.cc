#include "graph/ops/loop.h"

#include <algorithm>

#include "base/check.h"
#include "base/limits.h"
#include "graph/graph.h"
#include "graph/interpreter.h"
#include "graph/ops/captured_symbols.h"

namespace catamount::op {
namespace {

/// Stacks `tensors` on a new first axis. If there are none, unbound dimensions of `type` become 0.
Tensor StackTensors(std::vector<Tensor> tensors, const TensorType& type, const Bindings& captured) {
  if (tensors.empty()) {
    Shape shape = {0};
    for (const Dim& dim : Substitute(type.dims, captured)) {
      shape.push_back(dim.is_number() ? dim.number() : 0);
    }
    return {type.dtype, shape};
  }
  for (Tensor& tensor : tensors) {
    Shape shape = tensor.shape();
    shape.insert(shape.begin(), 1);
    tensor = tensor.Reshaped(shape);
  }
  return Evaluate(Concat{0}, tensors)[0];
}

}  // namespace

std::vector<TensorType> Loop::Infer(std::span<const TensorType> operands) const {
  Check(body != nullptr && body->inputs().size() == operands.size(),
        "the body must have {} inputs, one per operand", operands.size());
  Check(carried >= 0 && carried <= std::ssize(operands) - 2 &&
            carried < std::ssize(body->outputs()) && body->outputs().size() > 1,
        "a body with {} inputs and {} outputs cannot carry {} tensors", operands.size(),
        body->outputs().size(), carried);
  CheckType(operands[0], DType::kInt64, 0);
  CheckType(operands[1], DType::kBool, 0);
  CheckType(body->outputs()[0]->input(0).type(), DType::kBool, 0);

  const Bindings captured = BindCapturedSymbols(symbols, values);
  std::vector<TensorType> results;
  for (int i = 0; i + 1 < std::ssize(body->outputs()); ++i) {
    TensorType& result = results.emplace_back(body->outputs()[i + 1]->input(0).type());
    const bool is_carried = i < carried;
    if (is_carried) CheckType(result, operands[i + 2].dtype, operands[i + 2].rank());
    if (!is_carried) result.dims.insert(result.dims.begin(), 0);
    for (int axis = 0; axis < result.rank(); ++axis) {
      Dim& dim = result.dims[axis];
      bool is_known = IsKnownOutside(dim, captured);
      dim = dim.Substitute(captured);
      is_known = is_known && (is_carried ? dim == operands[i + 2].dims[axis] : axis > 0);
      if (!is_known) dim = MakeDataDependentDim(prefix, i, axis);
    }
  }
  return results;
}

void Loop::Reference(std::span<const Tensor> operands, std::vector<Tensor>& results) const {
  const Bindings captured = BindCapturedSymbols(symbols, values);
  const int64_t trip_count = operands[0].values<int64_t>()[0];
  std::vector<Tensor> inputs(operands.begin(), operands.end());
  std::vector<std::vector<Tensor>> scan_outputs(results.size());
  for (int64_t iteration = 0; iteration < trip_count && inputs[1].values<bool>()[0]; ++iteration) {
    Check<InputError>(iteration < kMaxLoopIterations, "the loop exceeds the limit of {} iterations",
                      kMaxLoopIterations);
    inputs[0] = Tensor::Of<int64_t>({}, {iteration});
    Bindings bindings = captured;
    const std::vector<Tensor> outputs = Interpret(*body, inputs, bindings);
    std::copy_n(outputs.begin(), carried + 1, inputs.begin() + 1);
    for (size_t i = carried; i < results.size(); ++i) scan_outputs[i].push_back(outputs[i + 1]);
  }
  std::copy_n(inputs.begin() + 2, carried, results.begin());
  for (size_t i = carried; i < results.size(); ++i) {
    results[i] =
        StackTensors(std::move(scan_outputs[i]), body->outputs()[i + 1]->input(0).type(), captured);
  }
}

}  // namespace catamount::op
