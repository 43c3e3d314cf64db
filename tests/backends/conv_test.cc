#include <cmath>
#include <limits>

#include "base/numeric.h"
#include "graph/interpreter.h"
#include "harness.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct ConvCase {
  std::string kernel;  ///< A substring of the kernel label on every target.
  Shape input;
  int64_t outputs;
  op::Window window;
  int64_t groups = 1;
};

TEST(Conv, EachKernelMatchesTheReferenceWithAnEpilogue) {
  const std::vector<ConvCase> cases = {
      {"gemm", {2, 7, 15, 33}, 65, SquareWindow(1)},
      {"gemm", {1, 5, 5, 1100}, 20, SquareWindow(1)},  // Deeper than one slice.
      {"gemm", {1, 9, 9, 16}, 16, SquareWindow(1, 2)},
      {"conv 7x7", {2, 23, 19, 3}, 17, SquareWindow(7, 2, 3)},
      {"conv 3x3", {1, 9, 9, 130}, 9, SquareWindow(3, 2, 1)},
      {"conv 3x3", {1, 12, 12, 32}, 32, SquareWindow(3, 2, 2, 2), 8},
      {"conv 5x5", {1, 3, 2, 5}, 10, SquareWindow(5, 1, 6), 5},  // Some windows read only padding.
      {"gemm",
       {2, 1, 1, 70},
       20,
       SquareWindow(3, 1, 1)},  // These have taps that read only padding.
      {"conv 2x2", {2, 2, 2, 5}, 20, SquareWindow(3, 2, 1)},
      {"conv 1x3", {1, 4, 9, 40}, 20, SquareWindow(3, 1, 6, 6), 2},
      {"winograd", {2, 19, 22, 49}, 70, SquareWindow(3, 1, 1)},
      {"winograd", {1, 18, 14, 96}, 96, SquareWindow(3), 2},
      {"winograd", {5, 6, 5, 128}, 80, SquareWindow(3, 1, 1)},
      {"depthwise", {2, 9, 23, 35}, 35, SquareWindow(3, 1, 1), 35},
      {"depthwise", {1, 9, 37, 35}, 35, SquareWindow(3, 2, 1), 35},
      {"depthwise", {3, 2, 1, 16}, 16, SquareWindow(3, 1, 4), 16},
      {"depthwise", {2, 8, 6, 19}, 19, SquareWindow(3, 2), 19},
      {"depthwise", {1, 6, 23, 17}, 17, SquareWindow(5, 1, 2), 17},
      {"depthwise", {1, 6, 37, 17}, 17, SquareWindow(5, 2, 2), 17},
      {"depthwise", {1, 8, 23, 70}, 70, SquareWindow(7, 1, 3), 70},
      {"depthwise", {1, 8, 40, 9}, 9, SquareWindow(4, 3, 5, 2), 9},
  };
  for (const ConvCase& c : cases) {
    TestGraph g;
    const Value conv = g.Conv(g.Input(c.input), c.outputs, c.window, c.groups);
    const Value sum = g->Binary(op::Binary::Kind::kAdd, conv, g.Input(ToShape(conv.dims())));
    g.Output(g->Unary(op::Unary::Kind::kSilu, g->Add(op::Clamp{-1, 2}, {sum})));
    EXPECT_THAT(g.GetKernelLabels(), ElementsAre(HasSubstr(c.kernel)));
    EXPECT_TRUE(MatchesReference(g));
  }
}

TEST(Conv, EachWinogradTileMatchesTheReference) {
  const std::vector<ConvCase> cases = {
      {"winograd 2x2", {40, 2, 2, 64}, 83, SquareWindow(3, 1, 1)},
      {"winograd 3x3", {3, 9, 6, 65}, 83, SquareWindow(3, 1, 1)},
      {"winograd 3x3", {5, 5, 3, 96}, 83, SquareWindow(3, 1, 1)},
      {"winograd 4x4", {2, 16, 15, 64}, 83, SquareWindow(3, 1, 1)},
      {"winograd 3x3", {1, 13, 14, 40}, 33, SquareWindow(4, 1, 2)},
      {"winograd 2x2", {2, 9, 11, 66}, 66, SquareWindow(5, 1, 2), 2},
      // With space-to-depth.
      {"winograd 3x3", {2, 28, 34, 6}, 64, SquareWindow(7, 2, 3)},
      {"winograd 3x3", {1, 28, 34, 9}, 64, {{7, 2, 1, 2, 3}, {7, 2, 1, 1, 0}}},
      {"winograd 4x4", {1, 32, 30, 17}, 64, SquareWindow(6, 2, 2)},
  };
  for (const ConvCase& c : cases) {
    TestGraph g;
    g.Output(g.Conv(g.Input(c.input), c.outputs, c.window, c.groups));
    ExpectKernel(g, "haswell", c.kernel);
    EXPECT_TRUE(MatchesReference(g));
  }
}

TEST(Conv, FusedActivationsAreAccurateAtAnyMagnitude) {
  if (!FindBackend("avx512")->IsAvailable()) GTEST_SKIP() << "fused activations need AVX-512";
  std::vector<float> values = {0, 1e-20F, 200, 1e4F, 1e30F, std::nanf("")};
  values.push_back(1e-3F);
  while (values.back() * 1.003F < 30) values.push_back(values.back() * 1.003F);
  for (const float x : std::vector(values)) values.push_back(-x);
  using enum op::Unary::Kind;
  for (const op::Unary::Kind kind : {kSilu, kHardSwish, kGelu, kGeluTanh}) {
    TestGraph g;
    const Value x = g.Input(Tensor::Of<float>({std::ssize(values), 1}, values));
    g.Output(g->Unary(kind, g->Add(op::Dense{}, {x, g->Constant(MakeFilledTensor({1, 1}, 1.0F)),
                                                 g->Constant(MakeFilledTensor({1}, 0.0F))})));
    const Tensor actual = g.Run("avx512", 1)[0];
    const Tensor expected = Interpret(g.graph(), g.inputs())[0];
    for (size_t i = 0; i < values.size(); ++i) {
      const float bound = std::isnan(values[i]) ? 0 : 1e-6F * std::min(std::abs(values[i]), 20.0F);
      ASSERT_THAT(actual.values<float>()[i],
                  ::testing::NanSensitiveFloatNear(expected.values<float>()[i], bound))
          << GetName(kind) << " of " << values[i];
    }
  }
}

/// Returns the maximum over the columns of their relative errors.
double ComputeMaxColumnError(const Tensor& actual, const Tensor& expected) {
  const auto transpose = [](const Tensor& matrix) {
    return Evaluate(op::Transpose{{1, 0}}, {matrix})[0];
  };
  const Tensor actual_columns = transpose(actual);
  const Tensor expected_columns = transpose(expected);
  double max_error = 0;
  for (int64_t i = 0; i < actual_columns.shape()[0]; ++i) {
    max_error = std::max(max_error, ComputeRelativeError(actual_columns.Rows(i, i + 1),
                                                         expected_columns.Rows(i, i + 1)));
  }
  return max_error;
}

TEST(FastInnerProduct, IsAccurateInEveryColumnAtExtremeMagnitudes) {
  if (!FindBackend("znver5")->IsAvailable()) GTEST_SKIP() << "the fast inner product needs AVX-512";
  constexpr int64_t kRows = 50;
  constexpr int64_t kSize = 200;
  using Factor = float (*)(int64_t line, int64_t k);  // For element k of a row or of a column.
  const Factor one = [](int64_t, int64_t) { return 1.0F; };
  const std::vector<std::pair<Factor, Factor>> cases = {
      {one, one},
      {[](int64_t, int64_t) { return 1e30F; }, [](int64_t, int64_t) { return 1e-25F; }},
      {[](int64_t, int64_t) { return 1e-25F; }, [](int64_t, int64_t) { return 1e30F; }},
      {[](int64_t row, int64_t) { return row % 3 == 0 ? 0.0F : 1e3F; }, one},
      {one, [](int64_t column,
               int64_t) { return column % 7 == 0 ? 0 : std::pow(10.0F, column % 7 - 3.0F); }},
      // Outliers that every column, or only some columns, ignore.
      {[](int64_t, int64_t k) { return k < 2 ? 1e5F : 1; },
       [](int64_t, int64_t k) { return k < 2 ? 1e-5F : 1; }},
      {[](int64_t, int64_t k) { return k < 99 ? 1e4F : 1; },
       [](int64_t column, int64_t k) { return k < 99 && column == 77 ? 0.0F : 1; }},
      {[](int64_t row, int64_t k) {
         return row == k && row % 11 == 0 ? std::numeric_limits<float>::infinity() : 1;
       },
       one},
      {[](int64_t row, int64_t k) {
         return row == 9 && k == 2 ? std::numeric_limits<float>::quiet_NaN() : 1;
       },
       one},
  };
  const auto make_matrix = [&](int64_t lines, Factor factor) {
    Tensor values = MakeRandomTensor(DType::kFloat32, {lines, kSize}, lines);
    for (int64_t i = 0; i < values.size(); ++i) {
      values.values<float>()[i] *= factor(i / kSize, i % kSize);
    }
    return values;
  };
  for (size_t i = 0; i < cases.size(); ++i) {
    TestGraph g;
    g.Output(g->Add(op::Dense{}, {g.Input(make_matrix(kRows, cases[i].first)),
                                  g->Constant(make_matrix(kSize, cases[i].second)),
                                  g->Constant(Tensor::Zeros(DType::kFloat32, {kSize}))}));
    std::vector<std::string> kernels;
    EXPECT_LT(
        ComputeMaxColumnError(g.Run("znver5", 1, &kernels)[0], Interpret(g.graph(), g.inputs())[0]),
        kTolerance)
        << "case " << i;
    EXPECT_THAT(kernels, ElementsAre("fip gemm"));
  }
}

TEST(Conv, Float32KeepsItsFullMantissa) {
  const float value = 1 + std::ldexp(1.0F, -12);
  TestGraph g;
  const Value x = g.Input(Tensor::Of<float>({1, 1, 1, 1}, {value}));
  g.Output(g->Add(op::Conv{SquareWindow(1)}, {x, g->Constant(Tensor::Of<float>({1, 1, 1, 1}, {1})),
                                              g->Constant(Tensor::Of<float>({1}, {0}))}));
  for (const std::string& target : GetLocalTargets()) {
    EXPECT_EQ(g.Run(target, 1)[0].values<float>()[0], value);
  }
}

TEST(Conv, DepthwiseReadsBroadcastAndReversedViews) {
  TestGraph g;
  const Value repeated = g->Add(op::Broadcast{{1, 5, 6, 40}}, {g.Input({1, 1, 1, 40})});
  const Value reversed = g->Slice(g.Input({1, 1, 9, 40}), 2, 8, 9, -1);
  for (const Value x : {repeated, reversed}) g.Output(g.Conv(x, 40, SquareWindow(3, 1, 1), 40));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Conv, NonFiniteValuesStayInTheirSample) {
  for (const op::Window& window : {SquareWindow(3, 1, 1), SquareWindow(3, 2, 1), SquareWindow(1)}) {
    Tensor x = MakeRandomTensor(DType::kFloat32, {3, 10, 10, 64}, 1);
    std::ranges::fill(x.Rows(1, 2).values<float>(), std::numeric_limits<float>::quiet_NaN());
    TestGraph g;
    for (const int64_t groups : {1, 64}) {
      g.Output(g->Add(op::Clamp{}, {g.Conv(g.Input(x), 64, window, groups)}));
    }
    EXPECT_TRUE(MatchesReference(g));
  }
}

}  // namespace
}  // namespace catamount::testing
