#include "formats/layers/recurrence.h"

#include <algorithm>
#include <memory>

#include "base/limits.h"
#include "formats/lowering.h"

namespace catamount::layers {
namespace {

std::vector<Value> UnrollRecurrence(Builder& b, const Recurrence& initial,
                                    const RecurrentStep& step) {
  Recurrence current = initial;
  std::vector<Value> history;
  for (int64_t iteration = 0; iteration < initial.sequences[0].dims()[0].number(); ++iteration) {
    for (size_t i = 0; i < initial.sequences.size(); ++i) {
      current.sequences[i] = DropAxes(b, b.Slice(initial.sequences[i], 0, iteration, 1), {0});
    }
    current.states = step(b, current);
    history.push_back(InsertAxis(b, current.states[0], 0));
  }
  current.states.push_back(history.size() == 1 ? history[0] : b.Add(op::Concat{0}, history));
  return current.states;
}

/// Returns `type` inside the body of `loop`, with a loop symbol for each dynamic dimension.
TensorType ImportLoopType(TensorType type, op::Loop& loop, Symbols& symbols) {
  for (Dim& dim : type.dims) {
    if (dim.is_number()) continue;
    const auto index = std::ranges::find(loop.values, dim) - loop.values.begin();
    if (index == std::ssize(loop.values)) {
      loop.symbols.push_back(symbols.CreateName("length"));
      loop.values.push_back(dim);
    }
    dim = Dim::Symbol(loop.symbols[index], 0);
  }
  return type;
}

std::vector<Value> BuildLoop(Builder& b, Symbols& symbols, const Recurrence& initial,
                             const RecurrentStep& step) {
  const auto body = std::make_shared<Graph>();
  op::Loop loop{.body = body,
                .carried = static_cast<int>(initial.states.size()),
                .prefix = symbols.CreateName("steps")};
  Builder body_builder(*body);
  std::vector<Value> operands;
  const auto add_operand = [&](Value value) {
    // The body computes in float32, so that a state has one type in every iteration.
    if (IsFloat(value.dtype())) value = b.Cast(value, DType::kFloat32);
    operands.push_back(value);
    return body_builder.Input(fmt::format("operand_{}", operands.size()),
                              ImportLoopType(value.type(), loop, symbols));
  };
  const Dim& steps = initial.sequences[0].dims()[0];
  const Value iteration = add_operand(MakeScalar(b, steps));
  body_builder.Output("again", add_operand(b.Scalar(1, DType::kBool)));
  Recurrence current = initial;
  for (Value& state : current.states) state = add_operand(state);
  for (Value& weights : current.weights) weights = add_operand(weights);
  for (Value& sequence : current.sequences)
    sequence = body_builder.Add(op::Gather{0}, {add_operand(sequence), iteration});
  const std::vector<Value> next = step(body_builder, current);
  for (size_t i = 0; i < next.size(); ++i) body_builder.Output(fmt::format("state_{}", i), next[i]);
  body_builder.Output("history", next[0]);

  std::vector<Value> results = GetResults(b.AddNode(std::move(loop), std::move(operands)));
  for (size_t i = 0; i < next.size(); ++i) {
    results[i] = b.Reshape(results[i], initial.states[i].dims());
  }
  // A reshape to the known step count lets the consumers run on a back end.
  Dims dims = initial.states[0].dims();
  dims.insert(dims.begin(), steps);
  results.back() = b.Reshape(results.back(), dims);
  return results;
}

}  // namespace

std::vector<Value> BuildRecurrence(Builder& b, Symbols& symbols, const Recurrence& initial,
                                   const RecurrentStep& step) {
  const Dim& steps = initial.sequences[0].dims()[0];
  const bool unrolls = steps.is_number() && steps.number() >= 1 &&
                       steps.number() <= kMaxUnrolledSteps &&
                       b.graph().nodes().size() <= kMaxNodesToUnrollInto;
  return unrolls ? UnrollRecurrence(b, initial, step) : BuildLoop(b, symbols, initial, step);
}

}  // namespace catamount::layers
