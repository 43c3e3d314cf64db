// Unrolled recurrent layers. Blobs are [steps, streams, ...]; a state is [1, streams, hidden_size].
#include <array>

#include "base/check.h"
#include "formats/caffe/node_context.h"
#include "formats/layers/layout.h"
#include "formats/lowering.h"

namespace catamount::caffe {
namespace {

using enum op::Binary::Kind;
using Function = op::Unary::Kind;

/// The logic that LSTM and RNN share. Their bottoms are the sequence, the continuation flags, an
/// optional static input that applies to every step, and optional initial states.
class Sequence {
 public:
  /// Reads the blobs up to the recurrent weights, which have `gate_count * hidden_size` rows.
  Sequence(NodeContext& node, Builder& b, int64_t gate_count, size_t state_count) : b_(&b) {
    constexpr int64_t kMaxStepCount = 4096;
    const schema::Recurrent& param = node.spec().recurrent_param();
    const Value x = node.GetInput(0);
    CheckFloat(x.type(), 2);
    step_count_ = x.dims()[0].number();
    Check(step_count_ <= kMaxStepCount, "{} time steps exceed the limit of {}", step_count_,
          kMaxStepCount);
    const int64_t hidden_size = param.num_output();
    Check(hidden_size >= 1, "num_output must be at least 1");
    const size_t initial_state_count = param.expose_hidden() ? state_count : 0;
    const size_t bottom_count = node.input_count();
    Check(bottom_count == 2 + initial_state_count || bottom_count == 3 + initial_state_count,
          "expected {} or {} bottoms, but got {}", 2 + initial_state_count, 3 + initial_state_count,
          bottom_count);

    const Dim stream_count = x.dims()[1];
    continuation_flags_ = b.Reshape(node.GetInput(1), {step_count_, stream_count, 1});
    inputs_ = BuildLinear(node, layers::Reshape(b, x, {step_count_, stream_count, -1}),
                          gate_count * hidden_size, true);
    if (bottom_count == 3 + initial_state_count) {
      const Value static_input = layers::Reshape(b, node.GetInput(2), {1, stream_count, -1});
      inputs_ =
          b.Binary(kAdd, inputs_, BuildLinear(node, static_input, gate_count * hidden_size, false));
    }
    recurrent_weights_ = node.ReadBlob(b, {gate_count * hidden_size, hidden_size});
    const Dims dims = {1, stream_count, hidden_size};
    states.assign(state_count, MakeFull(b, 0, dims));
    for (size_t i = 0; i < initial_state_count; ++i)
      states[i] = b.Reshape(node.GetInput(bottom_count - initial_state_count + i), dims);
  }

  int64_t step_count() const { return step_count_; }
  Value GetContinuationFlags(int64_t step) const {
    return b_->Slice(continuation_flags_, 0, step, 1);
  }

  /// Returns the gates' pre-activation values.
  Value BuildGates(int64_t step) const {
    const Value hidden = b_->Binary(kMul, states[0], GetContinuationFlags(step));
    const Value zeros = MakeFull(*b_, 0, {recurrent_weights_.dims()[0]});
    return b_->Binary(kAdd, b_->Add(op::Dense{}, {hidden, recurrent_weights_, zeros}),
                      b_->Slice(inputs_, 0, step, 1));
  }

  /// Applies a linear layer whose weights are the next blobs.
  Value BuildLinear(NodeContext& node, Value x, int64_t outputs, bool has_bias) const {
    const Value weights = node.ReadBlob(*b_, {outputs, x.dims().back()});
    const Value bias = has_bias ? node.ReadBlob(*b_, {outputs}) : MakeFull(*b_, 0, {outputs});
    return b_->Add(op::Dense{}, {x, weights, bias});
  }

  /// The hidden state, followed for an LSTM by the cell state.
  std::vector<Value> states;

 private:
  Builder* b_;
  int64_t step_count_ = 0;
  Value continuation_flags_;
  Value inputs_;
  Value recurrent_weights_;
};

/// Returns the next cell and hidden states. The gate order is input, forget, output, candidate.
Tops BuildLstmStep(Builder& b, Value cell, Value gates, Value continuation_flags) {
  const std::vector<Value> parts = layers::Split(b, gates, 2, Dims(4, cell.dims()[2]));
  const auto gate = [&](int i) {
    return b.Unary(i < 3 ? Function::kSigmoid : Function::kTanh, parts[i]);
  };
  const Value retained = b.Binary(kMul, b.Binary(kMul, gate(1), continuation_flags), cell);
  const Value input = gate(0);
  const Value next = b.Binary(kAdd, retained, b.Binary(kMul, input, gate(3)));
  const Value output = gate(2);
  return {next, b.Binary(kMul, output, b.Unary(Function::kTanh, next))};
}

Tops LstmUnit(NodeContext& node, Builder& b) {
  CheckRank(node.GetInput(0).type(), 3);
  CheckRank(node.GetInput(1).type(), 3);
  return BuildLstmStep(b, node.GetInput(0), node.GetInput(1), InsertAxis(b, node.GetInput(2), 2));
}

Tops Lstm(NodeContext& node, Builder& b) {
  Sequence sequence(node, b, 4, 2);
  std::vector<Value> hidden;
  for (int64_t step = 0; step < sequence.step_count(); ++step) {
    const Value gates = sequence.BuildGates(step);
    const Tops next =
        BuildLstmStep(b, sequence.states[1], gates, sequence.GetContinuationFlags(step));
    sequence.states = {next[1], next[0]};
    hidden.push_back(next[1]);
  }
  return {b.Add(op::Concat{0}, hidden), sequence.states[0], sequence.states[1]};
}

Tops Rnn(NodeContext& node, Builder& b) {
  Sequence sequence(node, b, 1, 1);
  std::vector<Value> hidden;
  for (int64_t step = 0; step < sequence.step_count(); ++step) {
    sequence.states[0] = b.Unary(Function::kTanh, sequence.BuildGates(step));
    hidden.push_back(sequence.states[0]);
  }
  const int64_t hidden_size = node.spec().recurrent_param().num_output();
  const Value outputs = sequence.BuildLinear(node, b.Add(op::Concat{0}, hidden), hidden_size, true);
  return {b.Unary(Function::kTanh, outputs), sequence.states[0]};
}

}  // namespace

std::span<const LayerLowering> GetRecurrentLowerings() {
  static constexpr auto kTable = std::to_array<LayerLowering>({
      {"LSTM", Lstm, 2, 5},
      {"LSTMUnit", LstmUnit, 3},
      {"RNN", Rnn, 2, 4},
  });
  return kTable;
}

}  // namespace catamount::caffe
