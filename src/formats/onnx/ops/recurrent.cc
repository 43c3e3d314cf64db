// RNN, GRU and LSTM.
#include <functional>
#include <map>
#include <span>

#include "formats/layers/activations.h"
#include "formats/layers/indexing.h"
#include "formats/layers/recurrence.h"
#include "formats/lowering.h"
#include "formats/map_to_vector.h"
#include "formats/onnx/ops/lowerings.h"

namespace catamount::onnx::lower {

using enum op::Binary::Kind;

namespace {

using Activation = std::function<Value(Builder&, Value)>;

/// The operands of one step in one direction. Gates are concatenated as [batch, gates * width].
struct Cell {
  Builder& b;
  Value gates;  ///< The input projection, with its bias.
  std::span<const Value> states;
  Value recurrent_weights;         ///< [gates * width, width]
  Value recurrent_bias;            ///< [gates * width]
  std::optional<Value> peepholes;  ///< [3 * width]
  std::span<const Activation> activations;
  float clip;

  /// Slices `count` gates, starting at `first`, from the last axis of `x`.
  Value Slice(Value x, int64_t first, int64_t count = 1) const {
    const Dim& width = states[0].dims()[1];
    return b.Slice(x, x.rank() - 1, width * first, width * count);
  }
  /// Returns the recurrent projection of `hidden` for `count` gates, starting at `first`.
  Value Project(Value hidden, int64_t first, int64_t count) const {
    const Dim& width = states[0].dims()[1];
    return b.Add(op::Dense{}, {hidden, b.Slice(recurrent_weights, 0, width * first, width * count),
                               Slice(recurrent_bias, first, count)});
  }
  Value SumGates(int64_t count) const {
    return b.Binary(kAdd, Project(states[0], 0, count), Slice(gates, 0, count));
  }
  Value Activate(size_t activation, Value x) const {
    return activations[activation](b, clip > 0 ? b.Add(op::Clamp{-clip, clip}, {x}) : x);
  }
};

struct CellKind {
  int64_t gates = 1;
  size_t states = 1;
  std::vector<std::string> activations;
  std::function<std::vector<Value>(const Cell&)> step;
};

/// Reads the activations of all directions. Each consumes the next alpha and beta if it uses them.
std::vector<Activation> ReadActivations(NodeContext& node, const CellKind& kind,
                                        int64_t directions) {
  std::vector<std::string> defaults;
  for (int64_t i = 0; i < directions; ++i) {
    defaults.insert(defaults.end(), kind.activations.begin(), kind.activations.end());
  }
  const std::vector<std::string> names = node.GetAttribute("activations", defaults);
  Check(names.size() >= defaults.size(), "expected {} activations, but got {}", defaults.size(),
        names.size());
  std::map<std::string_view, size_t> consumed;
  const auto next = [&](std::string_view list, float default_value) {
    const auto values = node.GetAttribute<std::vector<float>>(list, {});
    return consumed[list] < values.size() ? values[consumed[list]++] : default_value;
  };
  node.IgnoreAttributes({"activation_alpha", "activation_beta"});
  const auto create = [&](const std::string& name) -> Activation {
    using enum op::Unary::Kind;
    if (name == "Sigmoid") return [](Builder& b, Value x) { return b.Unary(kSigmoid, x); };
    if (name == "Tanh") return [](Builder& b, Value x) { return b.Unary(kTanh, x); };
    if (name == "Softplus") return [](Builder& b, Value x) { return b.Unary(kSoftplus, x); };
    if (name == "Relu") return [](Builder& b, Value x) { return b.Add(op::Clamp{}, {x}); };
    if (name == "Softsign") return layers::Softsign;
    if (name == "LeakyRelu") {
      const float slope = next("activation_alpha", 0.01F);
      return [=](Builder& b, Value x) { return b.Binary(kPRelu, x, slope); };
    }
    Check(name == "HardSigmoid", "the activation '{}' is not supported", name);
    const float alpha = next("activation_alpha", 0.2F);
    const float beta = next("activation_beta", 0.5F);
    return [=](Builder& b, Value x) { return layers::HardSigmoid(b, x, alpha, beta); };
  };
  return MapToVector(names, create);
}

/// Lowers one recurrent node, in time-major layout.
class RecurrentLayer {
 public:
  RecurrentLayer(NodeContext& node, Builder& b, CellKind kind)
      : node_(&node), b_(&b), kind_(std::move(kind)), batch_first_(node.GetBool("layout")) {
    CheckRank(node.GetInput(0).type(), 3);
    CheckRank(node.GetInput(2).type(), 3);
    x_ = ToTimeMajor(node.GetInput(0));
    width_ = node.GetInput(2).dims()[2].number();
    UnifyDims(node.GetInt("hidden_size", width_), width_, "hidden_size and the weights' width");
    backwards_ = node.GetEnum<std::vector<bool>>(
        "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    activations_ = ReadActivations(node, kind_, std::ssize(backwards_));
  }

  Value Lower() {
    Builder& b = *b_;
    // The history, followed by each final state, per direction.
    std::vector<std::vector<Value>> parts(kind_.states + 1);
    for (int direction = 0; direction < std::ssize(backwards_); ++direction) {
      const std::vector<Value> results = RunDirection(direction);
      parts[0].push_back(InsertAxis(b, results.back(), 1));
      for (size_t i = 0; i < kind_.states; ++i)
        parts[i + 1].push_back(InsertAxis(b, results[i], 0));
    }
    for (size_t i = 1; i < parts.size(); ++i) {
      node_->SetOutput(i, ToTimeMajor(layers::Concat(b, parts[i], 0)));
    }
    const Value y = layers::Concat(b, parts[0], 1);
    return batch_first_ ? b.Transpose(y, {2, 0, 1, 3}) : y;
  }

 private:
  Value ToTimeMajor(Value x) const { return batch_first_ ? b_->Transpose(x, {1, 0, 2}) : x; }

  /// Returns one direction's slice of `input`, which must have `dims`; zeros if it is omitted.
  Value GetSlice(size_t input, int direction, Dims dims, bool is_state = false) const {
    if (!node_->HasInput(input)) return MakeFull(*b_, 0, dims);
    Value all = node_->GetInput(input);
    CheckRank(all.type(), dims.size() + 1);
    if (is_state) all = ToTimeMajor(all);
    UnifyDims(all.dims()[0], std::ssize(backwards_), "counts of directions");
    return b_->Reshape(b_->Slice(all, 0, direction, 1), std::move(dims));
  }

  /// Returns the final states, followed by the history.
  std::vector<Value> RunDirection(int direction) const {
    constexpr size_t kLengths = 4;
    constexpr size_t kPeepholes = 7;
    Builder& b = *b_;
    const Dim& steps = x_.dims()[0];
    const Dim& batch = x_.dims()[1];
    const auto in_order = [&](Value x) { return backwards_[direction] ? ReverseAxis(b, x, 0) : x; };
    const int64_t rows = kind_.gates * width_;
    const Value biases = GetSlice(3, direction, {2 * rows});
    const Value gates = b.Add(op::Dense{}, {x_, GetSlice(1, direction, {rows, x_.dims()[2]}),
                                            b.Slice(biases, 0, 0, rows)});
    layers::Recurrence initial{
        .sequences = {in_order(gates)},
        .weights = {GetSlice(2, direction, {rows, width_}), b.Slice(biases, 0, rows, rows)}};
    for (size_t i = 0; i < kind_.states; ++i) {
      initial.states.push_back(GetSlice(5 + i, direction, {batch, width_}, true));
    }
    if (kind_.states == 2 && node_->HasInput(kPeepholes)) {
      initial.weights.push_back(GetSlice(kPeepholes, direction, {3 * width_}));
    }
    std::optional<Value> is_active;
    if (node_->HasInput(kLengths)) {
      const Value lengths = b.Reshape(b.Cast(node_->GetInput(kLengths), DType::kInt64), {batch, 1});
      is_active = b.Binary(kLess, IotaAlong(b, steps, 0, 3), lengths);
      initial.sequences.push_back(in_order(*is_active));
    }

    std::vector<Value> results = layers::BuildRecurrence(
        b, node_->symbols(), initial, [&](Builder& builder, const layers::Recurrence& current) {
          return BuildStep(builder, current, direction);
        });
    results.back() = in_order(results.back());
    if (is_active) results.back() = b.Select(*is_active, results.back(), b.Scalar(0));
    return results;
  }

  std::vector<Value> BuildStep(Builder& b, const layers::Recurrence& current, int direction) const {
    std::vector<Value> next = kind_.step({
        .b = b,
        .gates = current.sequences[0],
        .states = current.states,
        .recurrent_weights = current.weights[0],
        .recurrent_bias = current.weights[1],
        .peepholes = current.weights.size() > 2 ? std::optional(current.weights[2]) : std::nullopt,
        .activations = std::span(activations_).subspan(direction * kind_.activations.size()),
        .clip = node_->GetFloat("clip", 0),
    });
    // A sample keeps its states beyond its own sequence length.
    for (size_t i = 0; i < next.size() && current.sequences.size() > 1; ++i) {
      next[i] = b.Select(current.sequences[1], next[i], current.states[i]);
    }
    return next;
  }

  NodeContext* node_;
  Builder* b_;
  CellKind kind_;
  bool batch_first_;
  Value x_;
  int64_t width_ = 0;
  std::vector<bool> backwards_;
  std::vector<Activation> activations_;
};

/// The gates are update, reset and candidate.
std::vector<Value> BuildGruStep(const Cell& cell, bool resets_last) {
  Builder& b = cell.b;
  const Value hidden = cell.states[0];
  const Value gates = cell.Activate(0, cell.SumGates(2));
  const Value reset = cell.Slice(gates, 1);
  const Value projected = resets_last ? b.Binary(kMul, cell.Project(hidden, 2, 1), reset)
                                      : cell.Project(b.Binary(kMul, hidden, reset), 2, 1);
  const Value candidate = cell.Activate(1, b.Binary(kAdd, projected, cell.Slice(cell.gates, 2)));
  const Value retained = b.Binary(kMul, b.Binary(kSub, hidden, candidate), cell.Slice(gates, 0));
  return {b.Binary(kAdd, retained, candidate)};
}

/// The gates are input, output, forget and candidate.
std::vector<Value> BuildLstmStep(const Cell& cell) {
  Builder& b = cell.b;
  const Value sums = cell.SumGates(4);
  const auto gate = [&](int64_t index, Value cell_state) {
    const Value sum = cell.Slice(sums, index);
    if (!cell.peepholes) return cell.Activate(0, sum);
    return cell.Activate(
        0, b.Binary(kAdd, sum, b.Binary(kMul, cell_state, cell.Slice(*cell.peepholes, index))));
  };
  const Value retained = b.Binary(kMul, gate(2, cell.states[1]), cell.states[1]);
  const Value input = gate(0, cell.states[1]);
  const Value cell_state =
      b.Binary(kAdd, retained, b.Binary(kMul, input, cell.Activate(1, cell.Slice(sums, 3))));
  const Value output = gate(1, cell_state);
  return {b.Binary(kMul, output, cell.activations[2](b, cell_state)), cell_state};
}

}  // namespace

Value Rnn(NodeContext& node, Builder& b) {
  const auto step = [](const Cell& cell) {
    return std::vector{cell.Activate(0, cell.SumGates(1))};
  };
  return RecurrentLayer(node, b, {1, 1, {"Tanh"}, step}).Lower();
}

Value Gru(NodeContext& node, Builder& b) {
  const bool resets_last = node.GetBool("linear_before_reset");
  const auto step = [=](const Cell& cell) { return BuildGruStep(cell, resets_last); };
  return RecurrentLayer(node, b, {3, 1, {"Sigmoid", "Tanh"}, step}).Lower();
}

Value Lstm(NodeContext& node, Builder& b) {
  Check(!node.GetBool("input_forget"), "coupled input and forget gates are not supported");
  return RecurrentLayer(node, b, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, BuildLstmStep}).Lower();
}

}  // namespace catamount::onnx::lower
