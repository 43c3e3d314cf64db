#include "graph/builder.h"
#include "graph/interpreter.h"
#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

op::Custom MakeCustomOp(std::vector<TensorType> results, op::Custom::Function function) {
  return {.type = "Mine",
          .results = std::move(results),
          .function = std::make_shared<op::Custom::Function>(std::move(function))};
}

TEST(Custom, ValidatesTheOutputsOfItsImplementation) {
  const auto run = [](const std::vector<Tensor>& returned) {
    return EvaluateOp(MakeCustomOp({{DType::kFloat32, {2}}}, [&](auto) { return returned; }), {});
  };
  EXPECT_EQ(run({Tensor::Of<double>({2}, {1, 2})}).dtype(), DType::kFloat32);
  EXPECT_THAT([&] { run({}); }, FailsWith<ModelError>("'Mine' returned 0 outputs"));
  EXPECT_THAT([&] { run({MakeIota({3})}); }, FailsWith<ModelError>("float32[2]", "float32[3]"));
  EXPECT_THAT([] { EvaluateOp(op::Custom{.type = "Mine", .results = {{}}}, {}); },
              FailsWith<ModelError>("'Mine' has no implementation"));
}

TEST(Custom, IsNotRemovedWhileItsSymbolIsUsed) {
  const Dim count = Dim::Symbol("count", 0);
  op::Custom tail = MakeCustomOp({{DType::kFloat32, {count}}}, [](std::span<const Tensor> x) {
    return std::vector{x[0].Rows(1, x[0].size())};
  });
  tail.defined_symbols = {"count"};
  Graph graph;
  Builder b(graph);
  b.Add(tail, {b.Input("x", {DType::kFloat32, {Dim::Symbol("n")}})});
  b.Output("y", b.Add(op::Sizes{{count}}));
  graph.RemoveUnused();
  EXPECT_THAT(Interpret(graph, std::vector{MakeIota({4})})[0], TensorEq({3}));
}

}  // namespace
}  // namespace catamount::testing
