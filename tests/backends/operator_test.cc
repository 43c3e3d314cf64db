#include <cmath>
#include <limits>

#include "graph/interpreter.h"
#include "harness.h"

namespace catamount::testing {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

Tensor MakeVector(const std::vector<float>& values) {
  return Tensor::Of({std::ssize(values)}, values);
}

/// Checks each element, since in an RMS error the large elements would hide the others.
void ExpectEachElementClose(const TestGraph& g, double absolute) {
  const Tensor expected = Interpret(g.graph(), g.inputs())[0];
  for (const std::string& target : GetLocalTargets()) {
    const Tensor actual = g.Run(target, 1)[0];
    for (int64_t i = 0; i < expected.size(); ++i) {
      const float expected_value = expected.values<float>()[i];
      const float x = g.inputs()[0].values<float>()[i];
      // Rounding the argument x of exp to f32 changes the result by about |x| ULP.
      const double relative = 2e-7 * (3 + std::min(std::abs(x), 100.0F));
      const double bound =
          std::isfinite(expected_value) ? absolute + relative * std::abs(expected_value) : 0;
      ASSERT_THAT(actual.values<float>()[i],
                  ::testing::NanSensitiveFloatNear(expected_value, static_cast<float>(bound)))
          << "at " << x << " on " << target << "\n"
          << ToString(g.graph());
    }
  }
}

TEST(Unary, EveryFunctionIsAccurateAtAnyMagnitude) {
  std::vector<float> values = {kNan};
  for (const float magnitude : {1e-20F, 1e-4F, 50.0F, 87.0F, 105.0F, 200.0F, 1e4F, 1e30F}) {
    values.insert(values.end(), {magnitude, -magnitude});
  }
  for (int i = -1200; i <= 1200; ++i) values.push_back(static_cast<float>(i) / 100);
  for (size_t kind = 0; kind < GetEnumNames(op::Unary::Kind{}).size(); ++kind) {
    TestGraph g;
    g.Output(g->Unary(static_cast<op::Unary::Kind>(kind), g.Input(MakeVector(values))));
    ExpectEachElementClose(g, 1e-6);
  }
}

TEST(Binary, EveryFunctionHandlesNanAndInfinity) {
  std::vector<float> left;
  std::vector<float> right;
  const auto values = {kNan, kInfinity, -kInfinity, 0.0F, 2.5F, -3.0F};
  for (const float a : values) {
    left.insert(left.end(), values.size(), a);
    right.insert(right.end(), values);
  }
  for (int kind = 0; kind < static_cast<int>(op::Binary::Kind::kEqual); ++kind) {
    TestGraph g;
    const Value a = g.Input(MakeVector(left));
    g.Output(g->Binary(static_cast<op::Binary::Kind>(kind), a, g.Input(MakeVector(right))));
    EXPECT_TRUE(MatchesReference(g));
  }
}

TEST(Softmax, IsAccurateForHugeAndNonFiniteLogits) {
  for (const float outlier : {200.0F, -200.0F, 1e4F, -1e4F, -kInfinity, kNan}) {
    for (const bool log : {false, true}) {
      TestGraph g;
      g.Output(g->Add(op::Softmax{0, log}, {g.Input(MakeVector({1, outlier, 2}))}));
      ExpectEachElementClose(g, 1e-7);
    }
  }
}

TEST(Normalize, IsAccurateForASmallVarianceAndALargeMean) {
  TestGraph g;
  const Value x = g->Binary(op::Binary::Kind::kAdd, g.Input({4, 100'000}), 10);
  g.Output(g->Add(op::Normalize{{1}}, {x}));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Reduce, LongSumsStayAccurate) {
  for (const Axes& axes : {Axes{0}, Axes{0, 1}}) {
    TestGraph g;
    const Value x = g->Unary(op::Unary::Kind::kAbs, g.Input({200'001, 3}));
    g.Output(g->Add(op::Reduce{op::Reduce::Kind::kSum, axes}, {x}));
    EXPECT_TRUE(MatchesReference(g, 1e-6));
  }
}

TEST(Pool, MaximumIsExactAtEveryEdge) {
  for (const op::Window& window : {SquareWindow(3, 2, 1), SquareWindow(3, 1, 1), SquareWindow(2, 2),
                                   SquareWindow(3, 3, 1, 2)}) {
    for (const bool ceil_mode : {false, true}) {
      TestGraph g;
      g.Output(
          g->Add(op::Pool{op::Pool::Kind::kMax, window, ceil_mode}, {g.Input({2, 9, 12, 83})}));
      EXPECT_TRUE(MatchesReference(g, 0));
    }
  }
}

TEST(Broadcast, ExpandsAnyAxes) {
  TestGraph g;
  const Value broadcast = g->Add(op::Broadcast{{2, 3, 4, 5}}, {g.Input({2, 1, 4, 1})});
  g.Output(broadcast);
  g.Output(g.Dense(broadcast, 7));
  g.Output(g->Binary(op::Binary::Kind::kSub, broadcast, g.Input({1, 3, 1, 5})));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Concat, SkipsEmptyInputs) {
  TestGraph g;
  const Value x = g.Input({2, 5});
  const Value empty = g->Slice(x, 1, 0, 0);
  g.Output(g->Add(op::Concat{1}, {empty, x}));
  g.Output(empty);
  EXPECT_TRUE(MatchesReference(g, 0));
}

}  // namespace
}  // namespace catamount::testing
