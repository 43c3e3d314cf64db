#include "graph/builder.h"
#include "graph/interpreter.h"
#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using enum op::Binary::Kind;

class GraphTest : public ::testing::Test {
 protected:
  /// Builds a branch over one operand of the type of `x_`.
  std::shared_ptr<const Graph> BuildBranch(const std::function<Value(Builder&, Value)>& body) {
    Graph graph;
    Builder b(graph);
    b.Output("y", body(b, b.Input("x", x_.type())));
    return std::make_shared<const Graph>(std::move(graph));
  }

  std::vector<Tensor> Run(const Tensor& x) const { return Interpret(graph_, std::vector{x}); }

  Dim n_ = Dim::Symbol("n");
  Graph graph_;
  Builder b_{graph_};
  Value x_ = b_.Input("x", {DType::kFloat32, {n_}});
};

TEST_F(GraphTest, PrintsOneLinePerNode) {
  b_.set_name("layer");
  b_.Output("y", b_.Slice(x_, 0, 1, n_ - 1));
  EXPECT_EQ(ToString(graph_),
            "%0: float32[n] = input() type=float32[n]  # x\n"
            "%1: float32[n-1] = slice(%0) axis=0 start=1 count=n-1 step=1  # layer\n"
            "output(%1)   # y\n");
}

TEST_F(GraphTest, FailedInsertionLeavesTheGraphUnchanged) {
  EXPECT_THAT([&] { b_.Add(op::Softmax{1}, {x_}); }, FailsWith("softmax", "no axis 1"));
  EXPECT_THAT([&] { b_.Add(op::Binary{}, {x_}); }, FailsWith("2 operands"));
  EXPECT_EQ(graph_.nodes().size(), 1);
  EXPECT_TRUE(x_.node().users().empty());
}

TEST_F(GraphTest, ReplacesAllUsesAndRemovesDeadNodes) {
  const Value old = b_.Binary(kAdd, b_.Add(op::Clamp{}, {x_}), 1.0);
  b_.Output("y", b_.Binary(kMul, old, old));
  graph_.Replace(old, x_);
  graph_.RemoveIfUnused(old.node());
  EXPECT_EQ(graph_.nodes().size(), 3);
  EXPECT_EQ(x_.node().users().size(), 2);
  EXPECT_THAT(Run(MakeFloats({-3})), ElementsAre(TensorEq({9})));
}

TEST_F(GraphTest, KeepsUnusedInputs) {
  b_.Binary(kAdd, x_, x_);
  graph_.RemoveUnused();
  EXPECT_EQ(graph_.nodes().size(), 1);
}

TEST_F(GraphTest, BindRepeatsShapeInference) {
  b_.set_name("pairs");
  b_.Output("y", b_.Reshape(x_, {FloorDiv(n_, 2), 2}));
  EXPECT_THAT(graph_.GetSymbols(), ElementsAre("n"));
  const Graph bound = graph_.Bind({{"n", 6}});
  EXPECT_EQ(bound.outputs()[0]->input(0).dims(), (Dims{3, 2}));
  EXPECT_TRUE(bound.GetSymbols().empty());
  EXPECT_THAT([&] { graph_.Bind({{"n", 5}}); }, FailsWith("layer 'pairs'", "5 and 4"));
}

TEST_F(GraphTest, BindNamesTheMismatchedInputsAndTheRequiredMultiple) {
  const auto downsample = [&](int64_t stride) {
    return b_.Reshape(b_.Slice(x_, 0, 0, CeilDiv(n_, stride), stride), {1, CeilDiv(n_, stride)});
  };
  const Value upsampled = b_.Add(op::Resize{1, 2 * CeilDiv(n_, 32)}, {downsample(32)});
  const Value skip = downsample(16);
  b_.set_name("neck");
  b_.Output("y", b_.Add(op::Concat{0}, {upsampled, skip}));
  EXPECT_EQ(graph_.Bind({{"n", 832}}).outputs()[0]->input(0).dims(), (Dims{2, 52}));
  EXPECT_THAT(
      [&] { graph_.Bind({{"n", 810}}); },
      FailsWith<ModelError>("layer 'neck': concat: dimension 1 is 52 in input 0 but 51 in "
                            "input 1; the input dimension 'n' is 810, not a multiple of 32"));
}

TEST_F(GraphTest, ACopyKeepsTheOrderOfItsInputs) {
  const Value second = Builder(graph_, x_.node()).Input("second", x_.type());
  b_.Output("y", b_.Binary(kSub, x_, second));
  graph_ =
      graph_.Copy([](Graph& copy, const Node& node, std::vector<Value> operands) -> const Node& {
        return copy.Append(node.name(), node.op(), std::move(operands));
      });
  EXPECT_THAT(Interpret(graph_, std::vector{MakeFloats({5}), MakeFloats({2})}),
              ElementsAre(TensorEq({3})));
}

TEST_F(GraphTest, InterpreterNamesAMismatchedInput) {
  b_.Output("sum", b_.Binary(kAdd, x_, b_.Input("other", x_.type())));
  const auto run = [&](const Tensor& other) {
    return [=, this] { Interpret(graph_, std::vector{MakeIota({2}), other}); };
  };
  EXPECT_THAT(run(MakeIota({3})), FailsWith<InputError>("'other'", "float32[2]", "float32[3]"));
  EXPECT_THAT(run(MakeInt64s({1, 2})), FailsWith<InputError>("'other'", "int64[2]"));
  EXPECT_THAT([&] { Run(MakeIota({2})); }, FailsWith<InputError>("2 inputs"));
}

TEST_F(GraphTest, ObserverReceivesEachResult) {
  b_.Output("y", b_.Add(op::Clamp{}, {x_}));
  std::vector<Tensor> seen;
  Bindings bindings;
  Interpret(graph_, std::vector{MakeFloats({-1, 2})}, bindings,
            [&](const Node&, std::span<const Tensor> results) { seen.push_back(results[0]); });
  EXPECT_THAT(seen, ElementsAre(TensorEq({-1, 2}), TensorEq({0, 2})));
  EXPECT_EQ(bindings.at("n"), 2);
}

TEST_F(GraphTest, KeepsNonZeroWhileItsCountIsUsed) {
  b_.Add(op::NonZero{"unneeded"}, {x_});
  const Value indices = b_.Add(op::NonZero{"count"}, {x_});
  b_.Output("y", b_.Add(op::Iota{indices.dims()[1]}));
  graph_.RemoveIfUnused(indices.node());
  graph_.RemoveUnused();
  EXPECT_EQ(graph_.nodes().size(), 4);
  EXPECT_THAT(Run(MakeFloats({5, 0, 7})), ElementsAre(TensorEq({0, 1})));
  EXPECT_THAT(Run(MakeFloats({0})), ElementsAre(TensorEq({0}, {})));
}

TEST_F(GraphTest, IfRunsOnlyTheChosenBranch) {
  const auto third = BuildBranch([](Builder& b, Value x) { return b.Slice(x, 0, 2, 1); });
  const auto doubled = BuildBranch(
      [&](Builder& b, Value x) { return b.Reshape(b.Add(op::Concat{}, {x, x}), {2 * n_}); });
  const Value is_long = b_.Binary(kLess, b_.Scalar(2, DType::kInt64), b_.Add(op::Sizes{{n_}}));
  const Value y = b_.Add(op::If{third, doubled, {"n"}, {n_}, "if"}, {is_long, x_});
  b_.Output("y", y);
  b_.Output("length", b_.Add(op::Sizes{y.dims()}));
  EXPECT_THAT(Run(MakeIota({4})), ElementsAre(TensorEq({3}), TensorEq({1})));
  graph_ = graph_.Bind({{"n", 1}});
  EXPECT_THAT(Run(MakeIota({1})), ElementsAre(TensorEq({1, 1}), TensorEq({2})));
}

TEST_F(GraphTest, IfKeepsDimensionsOnWhichItsBranchesAgree) {
  const auto same = BuildBranch([](Builder&, Value x) { return x; });
  const auto cast = BuildBranch([](Builder& b, Value x) { return b.Cast(x, DType::kInt64); });
  const Value yes = b_.Scalar(1, DType::kBool);
  EXPECT_EQ(b_.Add(op::If{same, same, {"n"}, {n_}, "if"}, {yes, x_}).dims(), x_.dims());
  EXPECT_THAT([&] { b_.Add(op::If{same, cast, {"n"}, {n_}, "if"}, {yes, x_}); },
              FailsWith("float32", "int64"));
}

}  // namespace
}  // namespace catamount::testing
