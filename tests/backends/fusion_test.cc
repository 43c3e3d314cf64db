// Fusion regions, and the CPU steps that compute them.

#include "backends/cpu/lower.h"
#include "graph/interpreter.h"
#include "harness.h"
#include "integer_graphs.h"

namespace catamount::testing {
namespace {

using ::testing::ElementsAre;

/// Returns the printed fusion regions for an AVX2 CPU, without those of inputs and constants.
std::vector<std::string> ListRegions(const TestGraph& g, const cpu::LoweringOptions& options = {}) {
  std::vector<std::string> lines;
  for (const FusionRegion& region :
       cpu::FindFusionRegions(g.graph(), {"avx2", cpu::feature::kAvx2}, options)) {
    if (IsLayer(region.first())) lines.push_back(ToString(region));
  }
  return lines;
}

TEST(Fusion, AssignsTheResidualAndActivationRoles) {
  TestGraph g;
  const Value x = g.Input({1, 5, 5, 8});
  const Value sum = g->Binary(op::Binary::Kind::kAdd, x, g.Conv(x, 8, SquareWindow(1)));
  g.Output(g->Unary(op::Unary::Kind::kTanh, g->Add(op::Clamp{}, {sum})));
  EXPECT_THAT(ListRegions(g), ElementsAre("conv '' + residual + activation(clamp) + tanh"));
}

TEST(Fusion, KeepsADequantizeOnlyForItsUnfusedUses) {
  TestGraph g;
  const Value x = AddUint8Input(g, {1, 5, 5, 8});
  const Value residual = g->Add(op::Dequantize{}, MakeQuantizationOperands(g, x, 8));
  const Value sum =
      g->Binary(op::Binary::Kind::kAdd, IntegerConv(g, x, 8, SquareWindow(1)), residual);
  g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, sum, 8)));
  const std::string fused = "integer_conv '' + residual(dequantize) + quantize";
  EXPECT_THAT(ListRegions(g), ElementsAre(fused));

  g.Output(g->Add(op::Softmax{3}, {residual}));
  EXPECT_THAT(ListRegions(g), ElementsAre(fused, "dequantize ''", "softmax ''"));
  EXPECT_TRUE(MatchesReference(g));
}

TEST(Fusion, QuantizesElementwiseResultsWithFewChannels) {
  TestGraph g;
  for (const int64_t operand_channels : {1, 3}) {
    const Value scaled = g->Binary(op::Binary::Kind::kMul, g.Input({2, 9, 9, 3}),
                                   g.RandomConstant({1, 1, 1, operand_channels}));
    g.Output(g->Add(op::Quantize{}, MakeQuantizationOperands(g, scaled, 3)));
  }
  EXPECT_TRUE(MatchesReference(g, 0));
}

TEST(Fusion, AppliesAPrologueToTheGemmInput) {
  // A squeeze-and-excitation gate, followed by a projection.
  TestGraph g;
  const Value gated =
      g->Binary(op::Binary::Kind::kMul, g.Input({3, 11, 9, 40}), g.Input({3, 1, 1, 40}));
  g.Output(g->Add(op::Clamp{}, {g.Conv(gated, 24, SquareWindow(1))}));
  const cpu::LoweringOptions options{.fuse_prologues = true};
  EXPECT_THAT(ListRegions(g), ElementsAre("mul ''", "conv '' + activation(clamp)"));
  EXPECT_THAT(ListRegions(g, options), ElementsAre("prologue(mul) + conv '' + activation(clamp)"));

  const Tensor unfused = g.RunOnCpu(cpu::GetHostTarget(), {})[0];
  std::vector<std::string> labels;
  EXPECT_EQ(
      ComputeRelativeError(g.RunOnCpu(cpu::GetHostTarget(), options, 1, 0, &labels)[0], unfused),
      0);
  EXPECT_THAT(labels, ElementsAre(::testing::MatchesRegex("mul \\+ .*gemm \\+ clamp")));
}

}  // namespace
}  // namespace catamount::testing
