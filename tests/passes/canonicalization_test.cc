// The rewriter, constant folding, identity elimination and canonicalization.

#include "fixture.h"
#include "passes/rewriter.h"
#include "passes/simplify.h"

namespace catamount::testing {
namespace {

using RewriterTest = SimplifyTest;
using Folding = SimplifyTest;
using Identities = SimplifyTest;
using Canonical = SimplifyTest;
using enum RoundingAnalysis::Scope;
using ::testing::ElementsAre;

TEST_F(RewriterTest, PreservesResultsAtEveryRewriteLimit) {
  const Value x = Relu(Sub(ImportedConv(Input({n_, 2, h_, w_}), 3), Weights({3, 1, 1})));
  b_.Output("out", Add(ImportedConv(x, 3), Mul(x, 1.0)));
  Graph complete = graph_.Clone();
  const int64_t total = Simplify(complete);
  ASSERT_GT(total, 5);
  for (int64_t limit = 0; limit <= total; ++limit) {
    Graph partial = graph_.Clone();
    EXPECT_EQ(Simplify(partial, Rewriter(limit)), limit);
    ExpectSameResults(graph_, partial);
  }
}

TEST_F(RewriterTest, ReportsEachRewriteWithItsPassRuleAndLayer) {
  b_.set_name("scale");
  const Value x = Mul(Input({n_, 3}), 1.0);
  b_.set_name("relu");
  b_.Output("out", Add(Relu(x), Relu(x)));
  std::vector<std::string> trace;
  const auto record = [&](const RewriteInfo& rewrite) {
    trace.push_back(
        fmt::format("{} {} {} {}", rewrite.number, rewrite.pass, rewrite.rule, rewrite.layer));
  };
  EXPECT_EQ(Simplify(graph_, Rewriter({}, {.on_rewrite = record})), 2);
  EXPECT_THAT(trace, ElementsAre("1 canonicalize EliminateIdentity scale",
                                 "2 canonicalize EliminateCommonSubexpressions relu"));
}

TEST_F(RewriterTest, ReportsTheGraphAfterEachPass) {
  b_.Output("out", Mul(Dense(Input({n_, 3}), 2), 2.0));
  std::vector<std::string> passes;
  const auto record = [&](std::string_view pass, std::string_view ir) {
    passes.push_back(fmt::format("{} {}", pass, ir.find("kind=mul") != std::string_view::npos));
  };
  Simplify(graph_, Rewriter({}, {.on_pass = record}));
  EXPECT_THAT(passes, ElementsAre("canonicalize true", "fuse_patterns true", "sink_transposes true",
                                  "fold_scales false", "lower false", "mark_exact_layers false"));
}

TEST_F(RewriterTest, TerminatesWhenRulesCycle) {
  using enum op::Binary::Kind;
  b_.Output("out", Add(Input({2}), Input({2})));
  const auto swap = [](Builder& builder, Value value) -> std::optional<Value> {
    if (value.As<op::Binary>() == nullptr) return std::nullopt;
    return builder.Binary(kAdd, value.input(1), value.input(0));
  };
  Rewriter rewriter;
  rewriter.RunPass("test", {Rules{CATAMOUNT_RULE(kExact, swap)}}, graph_, kModel);
  EXPECT_GT(rewriter.rewrite_count(), 1);
  EXPECT_EQ(graph_.nodes().size(), 4);
}

TEST_F(RewriterTest, RemovesTheNodesOfADecliningRule) {
  using enum op::Binary::Kind;
  b_.Output("out", Relu(Input({2})));
  const std::string before = ToString(graph_);
  const auto declines = [](Builder& builder, Value) -> std::optional<Value> {
    builder.Binary(kAdd, builder.Scalar(1), 2.0);
    return std::nullopt;
  };
  const auto exceeds_a_limit = [](Builder& builder, Value) -> std::optional<Value> {
    return builder.ExpandToRank(builder.Scalar(1), 99);
  };
  const Rules rules = {CATAMOUNT_RULE(kExact, declines), CATAMOUNT_RULE(kExact, exceeds_a_limit)};
  Rewriter().RunPass("test", {rules}, graph_, kModel);
  EXPECT_EQ(ToString(graph_), before);
}

TEST_F(RewriterTest, RewriteCountIsLinearInTheGraphSize) {
  constexpr int kBlocks = 500;
  Value x = ImportedConv(Input({n_, 2, h_, w_}), 2);
  for (int i = 0; i < kBlocks; ++i) x = Relu(Add(x, Mul(ImportedConv(x, 2), 0.5)));
  b_.Output("out", x);
  EXPECT_LT(Simplify(graph_), 16 * kBlocks);
  EXPECT_EQ(graph_.nodes().size(), 5 * kBlocks + 7);
}

TEST_F(RewriterTest, EliminatesOnlyIdenticalSubexpressions) {
  const Value x = Input({n_, 3});
  SimplifyToText({Relu(Add(x, 2.0)), Relu(Add(x, 2.0)), Relu(Add(x, 3.0))});
  EXPECT_EQ(simplified_.outputs()[1]->input(0), GetFirstOutput());
  EXPECT_NE(simplified_.outputs()[2]->input(0), GetFirstOutput());
}

TEST_F(RewriterTest, SimplifiesBranches) {
  using enum op::Binary::Kind;
  const auto branch = [&](int64_t count) {
    Graph graph;
    Builder b(graph);
    const Value x = b.Input("a", {DType::kFloat32, {4}});
    b.Output("b", b.Slice(b.Binary(kMul, x, 1.0), 0, 0, count));
    return std::make_shared<const Graph>(std::move(graph));
  };
  const Value x = Input({4});
  const Value condition = b_.Binary(kLess, Mean(x, {0}), 0.0);
  const Value y = b_.Add(op::If{branch(4), branch(2), {}, {}, "s"}, {condition, x});
  EXPECT_EQ(SimplifyToText({y, b_.Add(op::Sizes{y.dims()})}), "if(less(reduce(x)), x); sizes()");
  EXPECT_EQ(FormatExpressions(*GetFirstOutput().As<op::If>()->then_branch), "a");
  EXPECT_EQ(FormatExpressions(*GetFirstOutput().As<op::If>()->else_branch), "slice(a)");
  EXPECT_EQ(simplified_.nodes().size(), 8);
  EXPECT_THAT(ToString(simplified_),
              ::testing::HasSubstr("  subgraph:\n    %0: float32[4] = input()"));
}

TEST_F(Folding, FoldsWeightStandardization) {
  const Value weights = Mul(b_.Add(op::Normalize{{1}}, {Weights({4, 3})}), Weights({4, 1}));
  EXPECT_EQ(SimplifyToText(b_.Add(op::Dense{}, {Input({n_, 3}), weights, Weights({4})})),
            "dense(x)");
  EXPECT_EQ(simplified_.nodes().size(), 5);
}

TEST_F(Folding, FoldsNumbersButKeepsSymbols) {
  Input({n_});
  EXPECT_EQ(
      SimplifyToText({b_.Add(op::Sizes{{2, 3}}), b_.Add(op::Iota{3}), b_.Add(op::Sizes{{n_}})}),
      "constant(); constant(); sizes()");
}

TEST_F(Folding, SkipsHugeSlowOrFailingNodes) {
  using enum op::Binary::Kind;
  const Value huge = b_.Add(op::Broadcast{{1 << 16, 1 << 16}}, {Weights({1, 1})});
  const Value square = b_.Add(op::Broadcast{{2000, 2000}}, {Weights({1, 1})});
  b_.Output("huge", huge);
  b_.Output("slow", MatMul(square, square));
  b_.Output("error", b_.Binary(kDiv, b_.Scalar(1, DType::kInt64), 0.0));
  Simplify(graph_);
  EXPECT_EQ(FormatExpressions(graph_), "broadcast(); dense(); div()");
}

TEST_F(Identities, AreEliminated) {
  const Value x = Input({n_, 3});
  Value y = Add(Mul(x, 1.0), b_.Constant(Tensor::Zeros(DType::kFloat32, {3})));
  for (const Op& op : std::vector<Op>{op::Pad{{0, 0}, {0, 0}}, op::Slice{0, 0, n_},
                                      op::Resize{1, 3}, op::Cast{}, op::Broadcast{{n_, 3}},
                                      op::Concat{1}, op::Reshape{{n_ * 3}}, op::Reshape{{n_, 3}}}) {
    y = b_.Add(op, {y});
  }
  EXPECT_EQ(SimplifyToText(b_.Add(op::Concat{1}, {Weights({1, 0}), Mean(y, {0})})), "reduce(x)");
  EXPECT_EQ(SimplifyToText(y), "x");
}

TEST_F(Identities, NearMissesStay) {
  const Value x = Input({1, 3});
  EXPECT_EQ(SimplifyToText(Add(x, b_.Constant(Tensor::Zeros(DType::kFloat32, {2, 3})))), "add(x)");
  EXPECT_EQ(SimplifyToText(Mul(x, 0.0)), "mul(x)");
  EXPECT_EQ(SimplifyToText(b_.Add(op::Pad{{0, 1}, {0, -1}}, {x})), "pad(x)");
  EXPECT_EQ(SimplifyToText(b_.Slice(x, 1, 2, 3, -1)), "slice(x)");
  EXPECT_EQ(SimplifyToText(b_.Add(op::Resize{1, 3, 1.2F}, {x})), "resize(x)");
}

TEST_F(Identities, EliminatesBroadcastBeforeBinary) {
  const Value wide = b_.Add(op::Broadcast{{n_, 3}}, {Input({1, 3})});
  EXPECT_EQ(SimplifyToText(Add(wide, Input({n_, 3}))), "add(x, y)");
  EXPECT_EQ(SimplifyToText(Add(wide, Input({1, 3}))), "add(broadcast(x), z)");
}

TEST_F(Canonical, Arithmetic) {
  const Value x = Input({n_, 3});
  EXPECT_EQ(SimplifyToText(Mul(Weights({3}), x)), "mul(x)");
  EXPECT_NE(GetFirstOutput().input(1).As<op::Constant>(), nullptr);
  EXPECT_EQ(SimplifyToText({Sub(x, 2.0), Sub(Weights({3}), x)}), "add(x); sub(x)");
  EXPECT_EQ(SimplifyToText({Pow(x, 2.0), Pow(x, 4.0)}), "mul(x, x); pow(x)");
}

TEST_F(Canonical, KeepsDivisionIfMultiplicationWouldDiffer) {
  const Value x = Input({n_, 3});
  EXPECT_EQ(SimplifyToText(Div(x, 3.0)), "mul(x)");
  EXPECT_EQ(SimplifyToText(Div(x, 1e-42)), "div(x)");
  EXPECT_EQ(SimplifyToText(b_.Unary(op::Unary::Kind::kCeil, Div(x, 3.0))), "ceil(div(x))");
  EXPECT_EQ(SimplifyToText(Div(b_.Cast(x, DType::kInt64), 2.0)), "div(cast(x))");
}

TEST_F(Canonical, BoundsBecomeOneClamp) {
  using enum op::Binary::Kind;
  const Value x = Input({n_, 9});
  EXPECT_EQ(SimplifyToText(b_.Binary(kMin, b_.Binary(kMax, x, -1.0), 2.0)), "clamp(x)");
  EXPECT_EQ(SimplifyToText(b_.Add(op::Clamp{-2, -1}, {Relu(x)})), "clamp(x)");
  EXPECT_EQ(SimplifyToText(b_.Binary(kMax, x, Weights({9}))), "max(x)");
}

TEST_F(Canonical, MatMulWithOneMatrixIsDense) {
  const Value x = Input({2, h_, 3});
  EXPECT_EQ(SimplifyToText(Add(Weights({4}), MatMul(x, Weights({3, 4})))), "dense(x)");
  EXPECT_EQ(SimplifyToText(MatMul(x, Weights({2, 3, 4}))), "matmul(x)");
}

TEST_F(Canonical, GatherOfOneIndexIsASlice) {
  const Value x = Input({n_, h_});
  EXPECT_EQ(SimplifyToText(b_.Add(op::Gather{1}, {x, b_.Scalar(-1, DType::kInt64)})),
            "reshape(slice(x))");
  EXPECT_EQ(SimplifyToText(b_.Add(op::Gather{1}, {x, b_.Add(op::Iota{2})})), "gather(x)");
}

TEST_F(Canonical, GatherInOrderIsAReshape) {
  const auto strided = [&](const Dim& rows, double stride, const std::vector<int64_t>& columns) {
    const Value starts = b_.Reshape(Mul(b_.Add(op::Iota{rows}), stride), {rows, 1, 1});
    const Value indices = Add(starts, b_.Constant(Tensor::Of({3, 1}, columns)));
    return SimplifyToText(
        b_.Add(op::Gather{0}, {b_.Reshape(Input({rows, 3}), {rows * 3}), indices}));
  };
  EXPECT_EQ(strided(n_, 3, {0, 1, 2}), "reshape(x)");
  EXPECT_EQ(strided(2, 3, {0, 1, 2}), "reshape(y)");
  EXPECT_THAT(strided(n_, 2, {0, 1, 2}), ::testing::StartsWith("gather"));
  EXPECT_THAT(strided(n_, 3, {0, 1, 1}), ::testing::StartsWith("gather"));
  EXPECT_THAT(strided(2, 1, {0, 2, 4}), ::testing::StartsWith("gather"));
}

TEST_F(RewriterTest, DistinguishesTheResultsOfAMultiResultNode) {
  const Value x = b_.Transpose(Input({n_, 5, 3}), {0, 2, 1});
  const Node& top = b_.AddNode(op::TopK{2, 2}, {x});
  const Value picked = b_.Add(op::GatherElements{2}, {Relu(x), top.result(1)});
  SimplifyToText({Mul(top.result(0), 1.0), b_.Transpose(top.result(1), {0, 2, 1}), picked,
                  b_.Cast(top.result(0), DType::kInt32), b_.Cast(top.result(1), DType::kInt32)});
  EXPECT_EQ(GetFirstOutput().index(), 0);
  EXPECT_EQ(simplified_.outputs()[4]->input(0).input(0), GetFirstOutput().node().result(1));
}

TEST_F(Folding, NeitherFoldsNorMergesCustomOperators) {
  const op::Custom noise{.type = "Noise", .results = {{DType::kFloat32, {2}}}};
  const Value seed = Weights({2});
  b_.Output("y", Add(b_.Add(noise, {seed}), b_.Add(noise, {seed})));
  Simplify(graph_);
  EXPECT_EQ(std::ranges::count_if(graph_.nodes(), &Node::As<op::Custom>), 2);
}

}  // namespace
}  // namespace catamount::testing
