// Loops and data-dependent dimensions.

#include "graph/builder.h"
#include "graph/interpreter.h"
#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

/// Appends each iteration number to a list until it reaches `last`, and also scans the numbers.
op::Loop MakeAppendingLoop(double last) {
  const auto body = std::make_shared<Graph>();
  Builder b(*body);
  const Value iteration = b.Input("iteration", {DType::kInt64, {}});
  b.Input("condition", {DType::kBool, {}});
  const Value list = b.Input("list", {DType::kInt64, {Dim::Symbol("length", 0)}});
  b.Output("next_condition", b.Binary(op::Binary::Kind::kLess, iteration, last));
  b.Output("next_list", b.Add(op::Concat{0}, {list, b.Reshape(iteration, {1})}));
  b.Output("iterations", iteration);
  return {.body = body, .carried = 1, .prefix = "loop"};
}

std::vector<Tensor> RunLoop(double last, int64_t trip_count, bool initial_condition = true) {
  const Tensor condition =
      MakeFloats({}, {initial_condition ? 1.0F : 0.0F}).ConvertedTo(DType::kBool);
  return Evaluate(MakeAppendingLoop(last),
                  {Tensor::Of<int64_t>({}, {trip_count}), condition, MakeInt64s({9})});
}

TEST(Loop, StopsAtTheTripCountOrOnAFalseCondition) {
  EXPECT_THAT(RunLoop(5, 2), ::testing::ElementsAre(TensorEq({9, 0, 1}), TensorEq({0, 1})));
  EXPECT_THAT(RunLoop(2, 50), ::testing::ElementsAre(TensorEq({9, 0, 1, 2}), TensorEq({0, 1, 2})));
}

TEST(Loop, MayRunZeroIterations) {
  EXPECT_THAT(RunLoop(5, 0), ::testing::ElementsAre(TensorEq({1}, {9}), TensorEq({0}, {})));
  EXPECT_THAT(RunLoop(5, 3, false), ::testing::ElementsAre(TensorEq({1}, {9}), TensorEq({0}, {})));
}

TEST(Length, DefinesASymbolForLaterNodes) {
  Graph graph;
  Builder b(graph);
  const Dim count = b.Add(op::Length{"count"}, {b.Input("x", {DType::kInt64, {}})}).dims()[0];
  b.Output("y", b.Add(op::Iota{count}));
  graph.RemoveUnused();
  const auto run = [&](int64_t x) {
    Bindings bindings;
    return Interpret(graph, std::vector{Tensor::Of<int64_t>({}, {x})}, bindings)[0];
  };
  EXPECT_THAT(run(3), TensorEq({0, 1, 2}));
  EXPECT_THAT([&] { run(-2); }, FailsWith<InputError>("a size is -2"));
}

}  // namespace
}  // namespace catamount::testing
