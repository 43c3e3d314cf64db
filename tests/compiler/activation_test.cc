#include "compiler/activation.h"

#include "graph/builder.h"
#include "support/errors.h"

namespace catamount::testing {
namespace {

using enum Activation;

/// A classifier that ends in `ops`, and then in a reshape to [1, classes, 1, 1].
Graph MakeClassifier(const std::vector<Op>& ops, int64_t class_count = 5) {
  Graph graph;
  Builder b(graph);
  Value x = b.Input("x", {DType::kFloat32, {1, class_count}});
  b.set_name("last");
  for (const Op& op : ops) x = b.Add(op, {x});
  b.Output("y", b.Reshape(x, {1, class_count, 1, 1}));
  return graph;
}

TEST(ChooseActivation, AppliesTheActivationExactlyOnce) {
  const Op sigmoid = op::Unary{op::Unary::Kind::kSigmoid};
  EXPECT_EQ(ChooseActivation(MakeClassifier({}), {}), kSoftmax);
  EXPECT_EQ(ChooseActivation(MakeClassifier({}, 1), {}), kSigmoid);
  EXPECT_EQ(ChooseActivation(MakeClassifier({}), kSigmoid), kSigmoid);
  EXPECT_EQ(ChooseActivation(MakeClassifier({}), kNone), kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({op::Softmax{1}}), {}), kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({op::Softmax{1}, op::Transpose{{1, 0}}}), kSoftmax),
            kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({op::Softmax{1, true}}), {}), kSoftmax);
  EXPECT_EQ(ChooseActivation(MakeClassifier({op::Softmax{1, true}}), kNone), kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({sigmoid}), {}), kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({sigmoid}, 1), kSigmoid), kNone);
  EXPECT_EQ(ChooseActivation(MakeClassifier({sigmoid, op::Normalize{{1}}}), {}), kSoftmax);
}

TEST(ChooseActivation, DetectsADecomposedSoftmax) {
  Graph graph;
  Builder b(graph);
  const Value exponentials =
      b.Unary(op::Unary::Kind::kExp, b.Input("x", {DType::kFloat32, {1, 5}}));
  const Value sum = b.Add(op::Reduce{op::Reduce::Kind::kSum, {1}}, {exponentials});
  b.Output("y", b.Binary(op::Binary::Kind::kDiv, exponentials, sum));
  EXPECT_EQ(ChooseActivation(graph, {}), kNone);
}

TEST(ChooseActivation, DetectsAQuantizedSoftmax) {
  Graph graph;
  Builder b(graph);
  const Value scores = b.Add(op::Softmax{1}, {b.Input("x", {DType::kFloat32, {1, 5}})});
  const Value scale = b.ExpandToRank(b.Scalar(1.0 / 256), 2);
  const Value zero = b.ExpandToRank(b.Scalar(0), 2);
  b.Output("y",
           b.Add(op::Dequantize{}, {b.Add(op::Quantize{}, {scores, scale, zero}), scale, zero}));
  EXPECT_EQ(ChooseActivation(graph, {}), kNone);
}

TEST(ChooseActivation, RejectsAConflictingActivation) {
  EXPECT_THAT([] { ChooseActivation(MakeClassifier({op::Softmax{1}}), kSigmoid); },
              FailsWith<InputError>("softmax", "sigmoid", "'last'"));
  EXPECT_EQ(ChooseActivation(Graph(), {}), kNone);
  EXPECT_THAT([] { ChooseActivation(Graph(), kSoftmax); }, FailsWith<InputError>("classifier"));
}

}  // namespace
}  // namespace catamount::testing
