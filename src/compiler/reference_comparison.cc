#include "compiler/reference_comparison.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "backends/layers.h"
#include "base/numeric.h"
#include "graph/builder.h"
#include "graph/interpreter.h"

namespace catamount {
namespace {

using Kind = op::Binary::Kind;

constexpr int kBfloat16Bits = 8;
constexpr double kBfloat16Error = 1.0 / (1 << kBfloat16Bits);
/// The allowed ratio to the simulated error, since equally coarse roundings differ by chance.
constexpr double kErrorMargin = 3;
/// An RMS error in units of the scale. Truncating instead of rounding gives 0.2.
constexpr double kQuantizeSlack = 0.1;

bool IsHalf(const Node& node) {
  const auto* attention = node.As<op::Attention>();
  return attention != nullptr ? attention->precision == op::Precision::kHalf
                              : GetLayerPrecision(node) == LayerPrecision::kHalf;
}
bool IsInteger(const Node& node) { return GetLayerPrecision(node) == LayerPrecision::kInt8; }

/// Whether `node` is a Quantize whose result a later layer reads.
bool IsInnerQuantize(const Node& node) {
  return node.As<op::Quantize>() != nullptr &&
         std::ranges::any_of(node.users(), [](const Node* user) { return IsLayer(*user); });
}

bool IsExact(const Graph& graph) {
  const auto is_exact = [](const Node& node) {
    return !IsLayer(node) || IsInteger(node) || node.As<op::Clamp>() != nullptr;
  };
  return std::ranges::any_of(graph.nodes(), IsInteger) &&
         std::ranges::all_of(graph.nodes(), is_exact);
}

/// Returns `x` rounded to `bits` significant bits, by Veltkamp's splitting.
Value RoundToBits(Builder& b, Value x, int bits) {
  const Value spread = b.Binary(Kind::kMul, x, (1 << (24 - bits)) + 1);
  return b.Binary(Kind::kSub, spread, b.Binary(Kind::kSub, spread, x));
}

/// Returns `graph` as the least precise valid back end might compute it: half layers multiply in
/// bfloat16, and many results of each inner Quantize are off by 1.
Graph SimulateLowPrecision(const Graph& graph) {
  return graph.Copy([](Graph& copy, const Node& node, std::vector<Value> operands) -> const Node& {
    Builder b(copy);
    b.set_name(node.name());
    if (IsHalf(node)) {
      for (const int i : {0, 1}) operands[i] = RoundToBits(b, operands[i], kBfloat16Bits);
    } else if (IsInnerQuantize(node)) {
      operands[0] = RoundToBits(b, operands[0], kBfloat16Bits - 1);
    }
    return copy.Append(node.name(), node.op(), std::move(operands));
  });
}

/// One output of the reference interpreter.
struct ExpectedOutput {
  Tensor value;
  /// For a Quantize: its input divided by the scale, and its zero point.
  struct Unquantized {
    Tensor unrounded;
    Tensor zero_point;
  };
  std::optional<Unquantized> unquantized;
};

std::vector<ExpectedOutput> ComputeExpectedOutputs(const Graph& graph,
                                                   std::span<const Tensor> inputs) {
  std::map<Value, Tensor> operands;
  for (const Node* output : graph.outputs()) {
    if (output->input(0).As<op::Quantize>() == nullptr) continue;
    for (const Value operand : output->input(0).node().inputs()) operands[operand];
  }
  Bindings bindings;
  const auto outputs = Interpret(graph, inputs, bindings, [&](const Node& node, auto results) {
    for (int i = 0; i < std::ssize(results); ++i) {
      if (operands.contains(node.result(i))) operands[node.result(i)] = results[i];
    }
  });
  std::vector<ExpectedOutput> expected;
  for (size_t i = 0; i < outputs.size(); ++i) {
    expected.push_back({outputs[i]});
    const Value value = graph.outputs()[i]->input(0);
    if (value.As<op::Quantize>() == nullptr) continue;
    const auto operand = [&](size_t index) { return operands.at(value.input(index)); };
    expected[i].unquantized = {Evaluate(op::Binary{Kind::kDiv}, {operand(0), operand(1)})[0],
                               operand(2)};
  }
  return expected;
}

struct Difference {
  double error = 0;
  double slack = 0;  ///< kQuantizeSlack as a relative error.
  bool is_within_one = true;
};

/// Quantized values are compared as the nearest floats that round to them, so a value that crosses
/// a rounding boundary counts as only a small error.
Difference CompareOutput(const Tensor& actual, const ExpectedOutput& expected) {
  if (!expected.unquantized || GetTensorType(actual) != GetTensorType(expected.value)) {
    return {ComputeRelativeError(actual, expected.value)};
  }
  const auto subtract_zero_point = [&](const Tensor& integers) {
    return Evaluate(op::Binary{Kind::kSub},
                    {integers.ConvertedTo(DType::kFloat32), expected.unquantized->zero_point})[0];
  };
  Tensor nearest = subtract_zero_point(actual);
  const Tensor centered_expected = subtract_zero_point(expected.value);
  const auto actual_values = nearest.values<float>();
  const auto expected_values = centered_expected.values<float>();
  const auto unrounded = expected.unquantized->unrounded.values<float>();
  Difference difference;
  double signal = 0;
  for (size_t i = 0; i < actual_values.size(); ++i) {
    difference.is_within_one &= std::abs(actual_values[i] - expected_values[i]) <= 1;
    if (actual_values[i] == expected_values[i]) {
      actual_values[i] = unrounded[i];
    } else if (std::isfinite(unrounded[i])) {
      actual_values[i] = std::clamp(unrounded[i], actual_values[i] - 0.5F, actual_values[i] + 0.5F);
    }
    if (std::isfinite(unrounded[i])) signal += static_cast<double>(unrounded[i]) * unrounded[i];
  }
  difference.error = ComputeRelativeError(nearest, expected.unquantized->unrounded);
  if (signal > 0) {
    difference.slack =
        kQuantizeSlack * std::sqrt(static_cast<double>(actual_values.size()) / signal);
  }
  return difference;
}

}  // namespace

bool HasCoarseRounding(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return IsHalf(node) || node.As<op::Quantize>() != nullptr;
  });
}

ReferenceComparison CompareWithReference(const Graph& graph, std::span<const Tensor> inputs,
                                         std::span<const Tensor> actual, double tolerance) {
  const bool is_coarse = std::ranges::any_of(graph.nodes(), IsHalf) ||
                         std::ranges::any_of(graph.nodes(), IsInnerQuantize);
  if (is_coarse) tolerance = std::max(tolerance, kBfloat16Error);
  if (IsExact(graph)) tolerance = 0;

  const std::vector<ExpectedOutput> expected = ComputeExpectedOutputs(graph, inputs);
  std::vector<Tensor> simulated;
  ReferenceComparison worst;
  for (size_t i = 0; i < expected.size(); ++i) {
    const Difference difference = CompareOutput(actual[i], expected[i]);
    ReferenceComparison comparison = {difference.error, std::max(tolerance, difference.slack)};
    if (!is_coarse && !difference.is_within_one) comparison.limit = 0;
    if (is_coarse && !comparison.passed()) {
      // Cancellation and depth amplify rounding errors by a factor that only a simulation shows.
      if (simulated.empty()) simulated = Interpret(SimulateLowPrecision(graph), inputs);
      const double simulated_error = CompareOutput(simulated[i], expected[i]).error;
      if (std::isfinite(simulated_error))
        comparison.limit = std::max(comparison.limit, kErrorMargin * simulated_error);
    }
    if (i == 0 || comparison.error * worst.limit > worst.error * comparison.limit ||
        (worst.passed() && !comparison.passed())) {
      worst = comparison;
    }
  }
  return worst;
}

}  // namespace catamount
