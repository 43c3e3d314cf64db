#include "fixture.h"

#include <fmt/ranges.h>

#include "base/numeric.h"
#include "graph/interpreter.h"
#include "passes/simplify.h"

namespace catamount::testing {
namespace {

std::string FormatExpression(Value value) {
  const Node& node = value.node();
  if (node.As<op::Input>() != nullptr) return node.name();
  std::string_view name = GetName(node.op());
  if (const auto* unary = node.As<op::Unary>()) name = GetName(unary->kind);
  if (const auto* binary = node.As<op::Binary>()) name = GetName(binary->kind);
  std::vector<std::string> operands;
  for (const Value operand : node.inputs()) {
    if (operand.As<op::Constant>() == nullptr) operands.push_back(FormatExpression(operand));
  }
  return fmt::format("{}({})", name, fmt::join(operands, ", "));
}

}  // namespace

std::string FormatExpressions(const Graph& graph) {
  std::vector<std::string> outputs;
  for (const Node* output : graph.outputs()) outputs.push_back(FormatExpression(output->input(0)));
  return fmt::format("{}", fmt::join(outputs, "; "));
}

void ExpectSameResults(const Graph& before, const Graph& after) {
  for (const Bindings& sizes :
       {Bindings{{"n", 2}, {"h", 7}, {"w", 6}}, Bindings{{"n", 1}, {"h", 4}, {"w", 5}}}) {
    std::vector<Tensor> inputs;
    for (const Node* input : before.inputs()) {
      const TensorType& type = input->types()[0];
      inputs.push_back(MakeRandomTensor(type.dtype, ToShape(Substitute(type.dims, sizes)),
                                        inputs.size() + sizes.at("n").number() * 10, 2));
    }
    const std::vector<Tensor> expected = Interpret(before, inputs);
    const std::vector<Tensor> actual = Interpret(after.Bind(sizes), inputs);
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_LT(ComputeRelativeError(actual[i], expected[i]), 1e-5)
          << ToString(before) << "became\n"
          << ToString(after);
    }
  }
}

std::string SimplifyTest::SimplifyToText(const std::vector<Value>& outputs) {
  Graph before = graph_.Clone();
  std::vector<const Node*> copies;
  for (const Node& node : before.nodes()) copies.push_back(&node);
  for (const Value output : outputs) {
    const auto index = std::distance(graph_.nodes().begin(), Graph::GetPosition(output.node()));
    Builder(before).Output("out", copies[index]->result(output.index()));
  }
  before.RemoveUnused();
  simplified_ = before.Clone();
  Simplify(simplified_);
  ExpectSameResults(before, simplified_);
  Graph again = simplified_.Clone();
  EXPECT_EQ(Simplify(again), 0) << ToString(simplified_) << "became\n" << ToString(again);
  return FormatExpressions(simplified_);
}

Value SimplifyTest::Input(Dims dims) {
  const std::string name(1, std::string_view("xyzuv").at(graph_.inputs().size()));
  return b_.Input(name, {DType::kFloat32, std::move(dims)});
}

Value SimplifyTest::Weights(Shape shape) {
  return b_.Constant(MakeRandomTensor(DType::kFloat32, std::move(shape), ++seed_, 0.5F));
}

Value SimplifyTest::Mean(Value x, Axes axes) {
  return b_.Add(op::Reduce{op::Reduce::Kind::kMean, std::move(axes)}, {x});
}

Value SimplifyTest::MatMul(Value a, Value b) {
  return b_.Add(op::MatMul{}, {a, b_.ExpandToRank(b, a.rank())});
}

Value SimplifyTest::Dense(Value x, int64_t outputs) {
  return b_.Add(op::Dense{}, {x, Weights({outputs, x.dims().back().number()}), Weights({outputs})});
}

Value SimplifyTest::Conv(Value x, int64_t outputs, const op::WindowAxis& axis, int64_t groups) {
  const int64_t depth = x.dims().back().number() / groups;
  return b_.Add(op::Conv{{axis, axis}, groups},
                {x, Weights({outputs, axis.size, axis.size, depth}), Weights({outputs})});
}

Value SimplifyTest::ImportedConv(Value x, int64_t outputs) {
  return b_.ToChannelsFirst(Conv(b_.ToChannelsLast(x), outputs));
}

}  // namespace catamount::testing
