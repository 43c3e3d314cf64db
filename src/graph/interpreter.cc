#include "graph/interpreter.h"

#include <unordered_map>

#include "base/check.h"
#include "catamount/interrupt.h"

namespace catamount {
namespace {

/// A node's results, kept until their last use.
struct LiveResults {
  std::vector<Tensor> results;
  size_t remaining_uses = 0;
};

}  // namespace

bool MatchType(const TensorType& type, const Tensor& tensor, Bindings& bindings) {
  if (tensor.dtype() != type.dtype || tensor.rank() != type.rank()) return false;
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Dim& dim = type.dims[axis];
    const int64_t length = tensor.shape()[axis];
    if (const auto symbol = dim.symbol()) {
      if (length != 0 && static_cast<double>(length) < dim.GetLowerBound()) return false;
      bindings.try_emplace(*symbol, length);
    }
    if (dim.Substitute(bindings) != length) return false;
  }
  return true;
}

void MatchInputs(const Graph& graph, std::span<const Tensor> inputs, Bindings& bindings) {
  Check<InputError>(inputs.size() == graph.inputs().size(), "expected {} inputs, but got {}",
                    graph.inputs().size(), inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Node& input = *graph.inputs()[i];
    const TensorType& type = input.types()[0];
    const Bindings previous_bindings = bindings;
    if (!MatchType(type, inputs[i], bindings)) {
      Fail<InputError>("input '{}': expected {}, but got {}", input.name(),
                       ToString(TensorType{type.dtype, Substitute(type.dims, previous_bindings)}),
                       ToString(GetTensorType(inputs[i])));
    }
  }
}

std::vector<Tensor> Interpret(const Graph& graph, std::span<const Tensor> inputs,
                              Bindings& bindings, const Observer& observer) {
  MatchInputs(graph, inputs, bindings);
  std::unordered_map<const Node*, LiveResults> live;
  for (size_t i = 0; i < inputs.size(); ++i) live[graph.inputs()[i]].results = {inputs[i]};

  for (const Node& node : graph.nodes()) {
    CheckInterrupt();
    std::vector<Tensor> operands;
    for (const Value input : node.inputs()) {
      LiveResults& producer = live.at(&input.node());
      operands.push_back(producer.results[input.index()]);
      if (--producer.remaining_uses == 0) live.erase(&input.node());
    }
    auto& [results, remaining_uses] = live[&node];
    remaining_uses = node.users().size();
    if (node.As<op::Output>() != nullptr) {
      results = operands;
      continue;
    }
    if (node.As<op::Input>() == nullptr) {
      results =
          WithErrorContext(fmt::format("layer '{}': {}", node.name(), GetName(node.op())),
                           [&] { return Evaluate(Substitute(node.op(), bindings), operands); });
      for (size_t i = 0; i < results.size(); ++i) MatchType(node.types()[i], results[i], bindings);
    }
    if (observer) observer(node, results);
  }

  std::vector<Tensor> outputs;
  for (const Node* output : graph.outputs()) outputs.push_back(live.at(output).results[0]);
  return outputs;
}

}  // namespace catamount
