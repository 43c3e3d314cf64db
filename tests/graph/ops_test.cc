// The reference implementations of operators without a window, against precomputed values.

#include <cmath>
#include <numbers>

#include "support/errors.h"
#include "tensor_helpers.h"

namespace catamount::testing {
namespace {

TEST(Unary, MatchesExpectedValues) {
  using enum op::Unary::Kind;
  const Tensor x = MakeFloats({-1, 0.5, 2.5});
  const std::vector<std::pair<op::Unary::Kind, std::vector<float>>> cases = {
      {kAbs, {1, 0.5, 2.5}},
      {kFloor, {-1, 0, 2}},
      {kCeil, {-1, 1, 3}},
      {kRound, {-1, 0, 2}},
      {kSqrt, {kNan, 0.7071068, 1.5811388}},
      {kExp, {0.3678794, 1.6487213, 12.182494}},
      {kLog, {kNan, -std::numbers::ln2_v<float>, 0.9162907}},
      {kSin, {-0.841471, 0.4794255, 0.5984721}},
      {kCos, {0.5403023, 0.8775826, -0.8011436}},
      {kErf, {-0.8427008, 0.5204999, 0.999593}},
      {kErfc, {1.8427008, 0.4795001, 0.000406952}},
      {kTanh, {-0.7615942, 0.4621172, 0.9866143}},
      {kSigmoid, {0.2689414, 0.6224593, 0.9241418}},
      {kSoftplus, {0.3132617, 0.974077, 2.5788897}},
      {kSilu, {-0.2689414, 0.3112297, 2.3103545}},
      {kHardSwish, {-0.3333333, 0.2916667, 2.2916667}},
      {kGelu, {-0.1586553, 0.3457312, 2.4844758}},
      {kGeluTanh, {-0.158808, 0.345714, 2.4849157}}};
  for (const auto& [kind, expected] : cases) {
    EXPECT_THAT(EvaluateOp(op::Unary{kind}, {x}), TensorEq(expected)) << GetName(kind);
  }
  for (const auto kind : {kSoftplus, kSilu, kHardSwish, kGelu, kGeluTanh}) {
    EXPECT_THAT(EvaluateOp(op::Unary{kind}, {MakeFloats({200, 1e4, -200, -1e4, kNan})}),
                TensorEq({200, 1e4, 0, 0, kNan}))
        << GetName(kind);
  }
}

TEST(Clamp, KeepsNan) {
  EXPECT_THAT(EvaluateOp(op::Clamp{0, 6}, {MakeFloats({-1, 3, kInfinity, kNan})}),
              TensorEq({0, 3, 6, kNan}));
}

TEST(Binary, MatchesExpectedFloatValues) {
  using enum op::Binary::Kind;
  const std::vector<std::pair<op::Binary::Kind, std::vector<float>>> cases = {
      {kAdd, {-1, 4, kNan}}, {kSub, {-5, 0, kNan}}, {kMul, {-6, 4, kNan}}, {kDiv, {-1.5, 1, kNan}},
      {kMod, {-1, 0, kNan}}, {kPow, {9, 4, kNan}},  {kMin, {-3, 2, kNan}}, {kMax, {2, 2, kNan}},
      {kPRelu, {-6, 2, 5}},  {kEqual, {0, 1, 0}},   {kLess, {1, 0, 0}},    {kLessEqual, {1, 1, 0}}};
  for (const auto& [kind, expected] : cases) {
    EXPECT_THAT(EvaluateOp(op::Binary{kind}, {MakeFloats({-3, 2, 5}), MakeFloats({2, 2, kNan})}),
                TensorEq(expected))
        << GetName(kind);
  }
}

TEST(Binary, IntegersRoundTowardZeroAndWrap) {
  using enum op::Binary::Kind;
  EXPECT_THAT(EvaluateOp(op::Binary{kDiv}, {MakeInt64s({7, -7}), MakeInt64s({2})}),
              TensorEq({3, -3}));
  EXPECT_THAT(EvaluateOp(op::Binary{kMod}, {MakeInt64s({7, -7}), MakeInt64s({2})}),
              TensorEq({1, -1}));
  const Tensor byte = Tensor::Of<uint8_t>({1}, {200});
  EXPECT_THAT(EvaluateOp(op::Binary{kAdd}, {byte, byte}), TensorEq({144}));
  EXPECT_THAT([] { EvaluateOp(op::Binary{kDiv}, {MakeInt64s({1}), MakeInt64s({0})}); },
              FailsWith<InputError>("divided by zero"));
}

TEST(Elementwise, BroadcastsOperands) {
  EXPECT_THAT(EvaluateOp(op::Binary{}, {MakeFloats({2, 1}, {10, 20}), MakeIota({1, 2})}),
              TensorEq({2, 2}, {11, 12, 21, 22}));
  const Tensor mask = EvaluateOp(op::Cast{DType::kBool}, {MakeFloats({2, 1}, {0.5, 0})});
  EXPECT_THAT(EvaluateOp(op::Select{}, {mask, MakeIota({1, 2}), MakeFloats({1, 1}, {9})}),
              TensorEq({2, 2}, {1, 2, 9, 9}));
  EXPECT_THAT([] { EvaluateOp(op::Binary{}, {MakeIota({2}), MakeIota({3})}); },
              FailsWith("[2]", "[3]"));
}

TEST(Cast, TruncatesAndSaturates) {
  EXPECT_THAT(EvaluateOp(op::Cast{DType::kInt8}, {MakeFloats({-1.9, 300, kNan})}),
              TensorEq({-1, 127, 0}));
}

TEST(DataMovement, MatchesExpectedValues) {
  const Tensor x = MakeIota({2, 3});
  EXPECT_THAT(EvaluateOp(op::Reshape{{6}}, {x}), TensorEq({1, 2, 3, 4, 5, 6}));
  EXPECT_THAT(EvaluateOp(op::Transpose{{2, 0, 1}}, {MakeIota({2, 1, 3})}),
              TensorEq({3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  EXPECT_THAT(EvaluateOp(op::Broadcast{{2, 2}}, {MakeIota({2, 1})}),
              TensorEq({2, 2}, {1, 1, 2, 2}));
  EXPECT_THAT(EvaluateOp(op::Slice{1, 2, 2, -2}, {x}), TensorEq({2, 2}, {3, 1, 6, 4}));
  EXPECT_THAT(EvaluateOp(op::Concat{1}, {MakeIota({2, 1}), MakeIota({2, 0}), x}),
              TensorEq({2, 4}, {1, 1, 2, 3, 2, 4, 5, 6}));
  EXPECT_THAT(EvaluateOp(op::Gather{1}, {x, MakeInt64s({-1, 0})}), TensorEq({2, 2}, {3, 1, 6, 4}));
  EXPECT_THAT(EvaluateOp(op::Sizes{{4, 2}}, {}), TensorEq({4, 2}));
  EXPECT_THAT(EvaluateOp(op::Iota{3}, {}), TensorEq({0, 1, 2}));
}

TEST(DataMovement, RejectsOutOfRangeArguments) {
  const Tensor x = MakeIota({3});
  EXPECT_THAT([&] { EvaluateOp(op::Slice{0, 2, 2}, {x}); }, FailsWith("index 3", "length 3"));
  EXPECT_THAT([&] { EvaluateOp(op::Gather{0}, {x, MakeInt64s({-4})}); },
              FailsWith<InputError>("index -4"));
  EXPECT_THAT([&] { EvaluateOp(op::Reshape{{2, 2}}, {x}); }, FailsWith("3 and 4"));
  EXPECT_THAT([&] { EvaluateOp(op::Transpose{{1}}, {x}); }, FailsWith("no axis 1"));
}

TEST(Evaluate, RejectsAnUnboundSymbol) {
  const Tensor x = MakeIota({3});
  const Dim unbound = Dim::Symbol("unbound");
  EXPECT_THAT([&] { EvaluateOp(op::Resize{0, unbound}, {x}); }, FailsWith("unbound"));
  EXPECT_THAT([&] { EvaluateOp(op::Slice{0, 0, unbound}, {x}); }, FailsWith("unbound"));
  EXPECT_THAT([&] { EvaluateOp(op::Iota{.length = unbound}, {}); }, FailsWith("unbound"));
}

TEST(Pad, Modes) {
  using enum op::Pad::Mode;
  const Tensor x = MakeIota({3});
  EXPECT_THAT(EvaluateOp(op::Pad{{2}, {-1}, kConstant, 9}, {x}), TensorEq({9, 9, 1, 2}));
  EXPECT_THAT(EvaluateOp(op::Pad{{2}, {1}, kEdge}, {x}), TensorEq({1, 1, 1, 2, 3, 3}));
  EXPECT_THAT(EvaluateOp(op::Pad{{3}, {1}, kReflect}, {x}), TensorEq({2, 3, 2, 1, 2, 3, 2}));
  EXPECT_THAT(EvaluateOp(op::Pad{{2}, {1}, kWrap}, {x}), TensorEq({2, 3, 1, 2, 3, 1}));
}

TEST(MatrixMultiplication, MatchesExpectedValues) {
  EXPECT_THAT(EvaluateOp(op::Dense{}, {MakeIota({1, 3}), MakeIota({2, 3}), MakeFloats({100, 200})}),
              TensorEq({1, 2}, {114, 232}));
  EXPECT_THAT(EvaluateOp(op::MatMul{}, {MakeIota({2, 1, 2}), MakeIota({1, 2, 2})}),
              TensorEq({2, 1, 2}, {7, 10, 15, 22}));
}

TEST(Attention, AveragesValuesBySoftmaxWeights) {
  // The scores are 0 and log(3), so the weights are 1/4 and 3/4.
  std::vector operands = {MakeFloats({1, 1}, {2}), MakeFloats({2, 1}, {0, std::log(3.0F)}),
                          MakeFloats({2, 1}, {4, 8})};
  EXPECT_THAT(EvaluateOp(op::Attention{0.5}, operands), TensorEq({1, 1}, {7}));
  operands.push_back(MakeFloats({1, 2}, {0, -kInfinity}));
  EXPECT_THAT(EvaluateOp(op::Attention{0.5}, operands), TensorEq({1, 1}, {4}));
}

TEST(Reduce, MatchesExpectedValues) {
  using enum op::Reduce::Kind;
  const Tensor x = MakeIota({2, 2, 2});
  EXPECT_THAT(EvaluateOp(op::Reduce{kSum, {0, 2}}, {x}), TensorEq({1, 2, 1}, {14, 22}));
  EXPECT_THAT(EvaluateOp(op::Reduce{kMean, {0, 1}}, {x}), TensorEq({1, 1, 2}, {4, 5}));
  EXPECT_THAT(EvaluateOp(op::Reduce{kProduct, {1, 2}}, {x}), TensorEq({2, 1, 1}, {24, 1680}));
  EXPECT_THAT(EvaluateOp(op::Reduce{kMax, {0}}, {MakeFloats({kNan, -2, -3})}), TensorEq({-2}));
  EXPECT_THAT(EvaluateOp(op::Reduce{kMin, {0}}, {MakeFloats({3, kNan, 2})}), TensorEq({2}));
}

TEST(ArgReduce, BreaksTies) {
  const Tensor x = MakeFloats({5, 1, 5, 1});
  EXPECT_THAT(EvaluateOp(op::ArgReduce{0, true, false}, {x}), TensorEq({0}));
  EXPECT_THAT(EvaluateOp(op::ArgReduce{0, true, true}, {x}), TensorEq({2}));
  EXPECT_THAT(EvaluateOp(op::ArgReduce{0, false, false}, {x}), TensorEq({1}));
}

TEST(Softmax, DoesNotOverflowOnLargeValues) {
  const Tensor x = MakeFloats({2, 2}, {0, 1e4, std::log(3.0F), -1e4});
  EXPECT_THAT(EvaluateOp(op::Softmax{0}, {x}), TensorEq({2, 2}, {0.25, 1, 0.75, 0}));
  EXPECT_THAT(EvaluateOp(op::Softmax{0, true}, {x}),
              TensorEq({2, 2}, {-1.3862944, 0, -0.2876821, -2e4}));
}

TEST(Normalize, UsesTheBiasedVariance) {
  EXPECT_THAT(EvaluateOp(op::Normalize{{1}, 16}, {MakeFloats({2, 2}, {297, 303, 5, 5})}),
              TensorEq({2, 2}, {-0.6, 0.6, 0, 0}));
}

TEST(Lrn, EvenWindowExtendsTowardHigherChannels) {
  EXPECT_THAT(EvaluateOp(op::Lrn{2, 2, 1, 1}, {MakeIota({3})}),
              TensorEq({1.0 / 6, 2.0 / 14, 3.0 / 10}));
}

TEST(NonZero, ListsIndicesByAxis) {
  EXPECT_THAT(EvaluateOp(op::NonZero{"k"}, {MakeFloats({2, 2}, {0, 3, kNan, -0.0F})}),
              TensorEq({2, 2}, {0, 1, 1, 0}));
  EXPECT_THAT(EvaluateOp(op::NonZero{"k"}, {MakeFloats({0, 0})}), TensorEq({1, 0}, {}));
}

}  // namespace
}  // namespace catamount::testing
