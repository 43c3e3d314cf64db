#pragma once

#include <gmock/gmock.h>

#include <limits>
#include <string>
#include <vector>

#include "graph/builder.h"

namespace catamount::testing {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// Formats the outputs as nested calls, such as "conv(transpose(x))", omitting constant operands.
std::string FormatExpressions(const Graph& graph);

/// Expects equal outputs on seeded inputs, for two sets of values of the symbols n, h and w.
void ExpectSameResults(const Graph& before, const Graph& after);

/// A fixture with short graph-building helpers.
class SimplifyTest : public ::testing::Test {
 protected:
  /// Simplifies a copy of the graph with `outputs` into `simplified_`, and returns it as by
  /// FormatExpressions. Expects unchanged results, and that a second Simplify rewrites nothing.
  std::string SimplifyToText(const std::vector<Value>& outputs);
  std::string SimplifyToText(Value output) { return SimplifyToText(std::vector{output}); }
  /// Returns the value of the first output of `simplified_`.
  Value GetFirstOutput() const { return simplified_.outputs()[0]->input(0); }

  /// Adds a float input. Inputs are named x, y, z, u and v.
  Value Input(Dims dims);
  /// Adds a seeded random constant.
  Value Weights(Shape shape);

  Value Add(Value a, auto b) { return b_.Binary(op::Binary::Kind::kAdd, a, b); }
  Value Sub(Value a, auto b) { return b_.Binary(op::Binary::Kind::kSub, a, b); }
  Value Mul(Value a, auto b) { return b_.Binary(op::Binary::Kind::kMul, a, b); }
  Value Div(Value a, auto b) { return b_.Binary(op::Binary::Kind::kDiv, a, b); }
  Value Pow(Value a, auto b) { return b_.Binary(op::Binary::Kind::kPow, a, b); }
  Value Relu(Value x) { return b_.Add(op::Clamp{}, {x}); }
  Value Sigmoid(Value x) { return b_.Unary(op::Unary::Kind::kSigmoid, x); }
  Value Mean(Value x, Axes axes);
  Value MatMul(Value a, Value b);
  Value Dense(Value x, int64_t outputs);
  /// Adds a convolution of the channels-last `x` with a square window.
  Value Conv(Value x, int64_t outputs, const op::WindowAxis& axis = {}, int64_t groups = 1);
  /// Adds a 1x1 convolution of the channels-first `x` between transposes, as an importer does.
  Value ImportedConv(Value x, int64_t outputs);

  Dim n_ = Dim::Symbol("n");
  Dim h_ = Dim::Symbol("h");
  Dim w_ = Dim::Symbol("w");
  Graph graph_;
  Builder b_{graph_};
  Graph simplified_;
  uint64_t seed_ = 0;
};

}  // namespace catamount::testing
