// Half precision and integer layers.

#include <cmath>
#include <limits>

#include "base/numeric.h"
#include "graph/interpreter.h"
#include "harness.h"
#include "integer_graphs.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(IntegerConv, GivesTheSameBitsOnEveryTarget) {
  struct Case {
    Shape input;
    int64_t outputs;
    op::Window window;
    int64_t groups = 1;
  };
  const std::vector<Case> cases = {
      {{2, 7, 5, 33}, 65, SquareWindow(1)},
      {{1, 3, 3, 2300}, 20, SquareWindow(1)},
      {{2, 17, 19, 3}, 32, SquareWindow(7, 2, 3)},
      {{2, 2, 1, 7}, 32, SquareWindow(5, 1, 2)},
      {{1, 9, 9, 130}, 48, SquareWindow(3, 1, 1)},
      {{1, 9, 9, 18}, 42, SquareWindow(3, 2, 2, 2), 6},
      {{1, 9, 16, 35}, 35, SquareWindow(3, 1, 1), 35},
      {{2, 9, 16, 35}, 35, SquareWindow(3, 2, 1), 35},
      {{1, 9, 16, 35}, 35, SquareWindow(5, 1, 2), 35},
      {{1, 4, 4, 2}, 2, SquareWindow(25, 1, 12), 2},  // Too many taps to sum exactly as floats.
  };
  for (const Case& c : cases) {
    TestGraph g;
    const Value x = AddUint8Input(g, c.input);
    const auto conv = [&] { return IntegerConv(g, x, c.outputs, c.window, c.groups); };
    const Value unquantized = conv();
    g.Output(unquantized);
    for (const int64_t channels : {int64_t{1}, c.outputs}) {
      const Value quantized = g->Add(op::Quantize{}, MakeQuantizationOperands(g, conv(), channels));
      g.Output(quantized);
      for (const Value residual :
           {unquantized,
            g->Add(op::Dequantize{}, MakeQuantizationOperands(g, quantized, channels))}) {
        const Value sum =
            g->Add(op::Clamp{-1, 2}, {g->Binary(op::Binary::Kind::kAdd, conv(), residual)});
        g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, sum, channels)));
      }
    }
    EXPECT_TRUE(MatchesReference(g, 0));
  }
}

TEST(IntegerDense, NeverSaturates) {
  for (const auto& [depth, weight] :
       {std::pair<int64_t, int8_t>{2, 127}, {op::kMaxIntegerReductionLength, -128}}) {
    TestGraph g;
    g.Output(g->Add(op::IntegerDense{}, {g.Input(MakeFilledTensor<uint8_t>({1, depth}, 255)),
                                         g->Constant(MakeFilledTensor({1, depth}, weight)),
                                         g->Constant(MakeFilledTensor({1}, 0.0F)),
                                         g->Constant(MakeFilledTensor({1}, 1.0F)),
                                         g->Constant(MakeFilledTensor<uint8_t>({depth}, 0))}));
    for (const std::string& target : GetLocalTargets()) {
      EXPECT_EQ(g.Run(target, 1)[0].values<float>()[0], depth == 2 ? 64'770 : -2'139'095'040)
          << target;
    }
  }
}

TEST(IntegerConv, TensorsStayUint8BetweenLayers) {
  TestGraph g;
  const auto quantize = [&](Value x) {
    return g->Add(op::Quantize{}, MakeQuantizationOperands(g, x, x.dims().back().number()));
  };
  const Value x = quantize(g.Input({1, 12, 12, 70}));
  const Value residual = g->Add(op::Dequantize{}, MakeQuantizationOperands(g, x, 70));
  const Value left = quantize(
      g->Binary(op::Binary::Kind::kAdd, IntegerConv(g, x, 70, SquareWindow(3, 1, 2, 2)), residual));
  const Value concatenated =
      g->Add(op::Concat{3}, {left, quantize(IntegerConv(g, x, 9, SquareWindow(1)))});
  g.Output(
      IntegerConv(g, g->Add(op::Pool{op::Pool::Kind::kMax, SquareWindow(3, 2, 1)}, {concatenated}),
                  5, SquareWindow(1)));
  EXPECT_THAT(g.GetKernelLabels(),
              ElementsAre("quantize", "int8 conv 3x3 + add + quantize", "int8 gemm + quantize",
                          "max pool 3x3", "int8 gemm"));
  EXPECT_TRUE(MatchesReference(g, 0));
}

TEST(IntegerConv, ActivatesBeforeItQuantizes) {
  for (const auto& [window, groups] :
       {std::pair{SquareWindow(1), 1}, {SquareWindow(3, 1, 1), 1}, {SquareWindow(3, 1, 1), 66}}) {
    TestGraph g;
    const Value conv = IntegerConv(g, AddUint8Input(g, {1, 15, 16, 66}), 66, window, groups);
    const Value quantized = g->Add(
        op::Quantize{}, MakeQuantizationOperands(g, g->Unary(op::Unary::Kind::kGelu, conv), 66));
    g.Output(g->Add(op::Dequantize{}, MakeQuantizationOperands(g, quantized, 66)));
    ExpectKernel(g, "avx512", "gelu + quantize");
    // The last bit of an activation may change a few quantized values by one.
    EXPECT_TRUE(MatchesReference(g, 1e-3));
  }
}

TEST(Quantize, IsFusedIntoItsProducer) {
  TestGraph g;
  const Value gated =
      g->Binary(op::Binary::Kind::kMul, g.Input({2, 9, 11, 300}), g.Input({2, 1, 1, 300}));
  g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, gated, 300)));
  EXPECT_THAT(g.GetKernelLabels(), ElementsAre("mul + quantize"));
  EXPECT_TRUE(MatchesReference(g, 0));

  const Value normalized = g->Add(op::Normalize{{1}, 1e-5F}, {g.Input({70, 131})});
  g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, normalized, 1)));
  EXPECT_THAT(g.GetKernelLabels(), ElementsAre("mul + quantize", "normalize + quantize"));
  EXPECT_TRUE(MatchesReference(g, 1e-3));  // A last bit may change a quantized value by one.
}

TEST(Uint8Tensor, PoolsAndCopiesAnyChannelCount) {
  for (const int64_t channels : {3, 17, 64, 150}) {
    TestGraph g;
    const Value x = g->ToChannelsLast(AddUint8Input(g, {2, channels, 7, 9}));
    g.Output(g->Add(op::Pool{op::Pool::Kind::kMax, SquareWindow(3, 2, 1)}, {x}));
    g.Output(g->Add(op::Concat{1}, {x, g->Slice(x, 1, 5, 3, -2)}));
    g.Output(g->Add(op::Dequantize{}, MakeQuantizationOperands(g, x, 1)));
    EXPECT_TRUE(MatchesReference(g, 0));
  }
}

TEST(Quantize, RoundsTiesToEvenAndSaturates) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  TestGraph g;
  const Value x =
      g.Input(Tensor::Of<float>({9}, {1, 3, 5, -1, -3, 1e30F, -1e30F, kInfinity, std::nanf("")}));
  g.Output(g->Add(op::Quantize{}, {x, g->Constant(MakeFilledTensor({1}, 2.0F)),
                                   g->Constant(MakeFilledTensor({1}, 7.0F))}));
  const Tensor expected = Tensor::Of<uint8_t>({9}, {7, 9, 9, 7, 5, 255, 0, 255, 0});
  EXPECT_EQ(ComputeRelativeError(Interpret(g.graph(), g.inputs())[0], expected), 0);
  EXPECT_TRUE(MatchesReference(g, 0));
}

TEST(Half, IsMoreAccurateThanBfloat16) {
  for (const op::Window& window :
       {SquareWindow(1), SquareWindow(3, 1, 1), SquareWindow(3, 2, 1), SquareWindow(2, 2)}) {
    for (const int64_t inputs : {65, 600}) {
      TestGraph g;
      g.set_precision(op::Precision::kHalf);
      const Value conv = g.Conv(g.Input({1, 12, 11, inputs}), 130, window);
      g.Output(g->Add(op::Clamp{-2, 2},
                      {g->Binary(op::Binary::Kind::kAdd, conv, g.Input(ToShape(conv.dims())))}));
      EXPECT_TRUE(MatchesReference(g, GetHalfTolerance()));
    }
  }
}

TEST(Half, AttentionIsMoreAccurateThanBfloat16) {
  for (const int64_t keys : {75, 530}) {  // The second is deeper than a slice.
    TestGraph g;
    g.Output(g->Add(op::Attention{0.2F, op::Precision::kHalf},
                    {g.Input({2, 150, 63}), g.Input({2, keys, 63}), g.Input({2, keys, 50})}));
    ExpectKernel(g, "znver5", "int16 attention");
    EXPECT_TRUE(MatchesReference(g, GetHalfTolerance()));
  }
}

TEST(Half, AttentionIsAccurateAtExtremeMagnitudes) {
  constexpr int64_t kTokens = 150;
  const auto make_scaled_heads = [](uint64_t seed, const std::vector<float>& factors) {
    Tensor heads = MakeRandomTensor(DType::kFloat32, {3, kTokens, 64}, seed);
    for (int64_t head = 0; head < 3; ++head) {
      for (float& x : heads.values<float>().subspan(head * kTokens * 64, kTokens * 64))
        x *= factors[head];
    }
    return heads;
  };
  TestGraph g;
  const Value queries = g.Input(make_scaled_heads(1, {1e25F, std::nanf(""), 1e-25F}));
  const Value keys = g.Input(make_scaled_heads(2, {1e-25F, 1, 1e25F}));
  const Value values =
      g.Input(make_scaled_heads(3, {1e-30F, std::numeric_limits<float>::infinity(), 1e30F}));
  const Value heads = g->Add(op::Attention{0.2F, op::Precision::kHalf}, {queries, keys, values});
  for (int64_t head = 0; head < 3; ++head) g.Output(g->Slice(heads, 0, head, 1));
  EXPECT_TRUE(MatchesReference(g, GetHalfTolerance()));
}

TEST(Half, NoInputOverflowsTheInt32Accumulator) {
  if (!FindBackend("haswell")->IsAvailable()) GTEST_SKIP() << "int16 GEMM needs AVX2";
  constexpr int64_t kDepth = 511;
  // Rows parallel to the weights give the largest sums that their scales allow.
  Tensor x = MakeFilledTensor({12, kDepth}, 1.0F);
  int64_t row = 0;
  for (const float value : {-1.0F, 300.0F, 1e30F, -1e-30F, 0.0F, std::nanf("")}) {
    std::ranges::fill(x.Rows(row, row + 1).values<float>(), value);
    ++row;
  }
  x.values<float>()[7 * kDepth + 3] = 100;
  TestGraph g;
  g.Output(g->Add(op::Dense{op::Precision::kHalf},
                  {g.Input(x), g->Constant(MakeFilledTensor({256, kDepth}, 0.5F)),
                   g->Constant(MakeFilledTensor({256}, 0.0F))}));
  EXPECT_THAT(g.GetKernelLabels(), ElementsAre(HasSubstr("int16")));
  const Tensor expected = Interpret(g.graph(), g.inputs())[0];
  for (const std::string& target : GetLocalTargets()) {
    const Tensor actual = g.Run(target, 1)[0];
    for (row = 0; row < 12; ++row) {
      EXPECT_LT(ComputeRelativeError(actual.Rows(row, row + 1), expected.Rows(row, row + 1)),
                GetHalfTolerance())
          << "row " << row << " on " << target;
    }
  }
}

}  // namespace
}  // namespace catamount::testing
