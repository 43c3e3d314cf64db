// 16-bit tensors between CPU layers.

#include "backends/cpu/lower.h"
#include "base/numeric.h"
#include "graph/interpreter.h"
#include "harness.h"

namespace catamount::testing {
namespace {

/// Adds MobileNetV2's inverted residual block: expansion, depthwise 3x3, and projection.
void AddInvertedResidual(TestGraph& g, int64_t channels, int64_t stride) {
  const Value expanded =
      g->Add(op::Clamp{0, 6}, {g.Conv(g.Input({2, 13, 11, 24}), channels, SquareWindow(1))});
  g.Output(g.Conv(g.Conv(expanded, channels, SquareWindow(3, stride, 1), channels), 16,
                  SquareWindow(1)));
}

/// Returns the size in bytes of each fp16 buffer of the graph's schedule for an AVX2 CPU.
std::vector<int64_t> ListFloat16Buffers(const TestGraph& g, const cpu::LoweringOptions& options) {
  WeightStore weights;
  const cpu::Schedule schedule =
      cpu::Lower(g.graph(), {"avx2", cpu::feature::kAvx2}, weights, options);
  std::vector<int64_t> sizes;
  for (const Buffer& buffer : schedule.buffers) {
    if (buffer.storage == StorageType::kFloat16) sizes.push_back(buffer.size_bytes);
  }
  return sizes;
}

TEST(CpuStorage, AFloat16TensorPassesBetweenTwoLayers) {
  const cpu::Target& host = cpu::GetHostTarget();
  if (host.features == cpu::feature::kPortable) GTEST_SKIP() << "fp16 needs AVX2 or NEON";
  const cpu::LoweringOptions options{.store_float16 = true};
  for (const auto& [channels, stride] : {std::pair<int64_t, int64_t>{144, 1}, {43, 2}}) {
    TestGraph g;
    g.set_precision(op::Precision::kHalf);
    AddInvertedResidual(g, channels, stride);
    EXPECT_THAT(ListFloat16Buffers(g, options), ::testing::ElementsAre(2 * 13 * 11 * channels * 2));
    const Tensor expected = Interpret(g.graph(), g.inputs())[0];
    for (const auto& [core_count, tile_count] : {std::pair{1, 0}, {3, 0}, {3, 7}}) {
      const Tensor actual = g.RunOnCpu(host, options, core_count, tile_count)[0];
      EXPECT_LT(ComputeRelativeError(actual, expected), kFloat16Error);
      EXPECT_GT(ComputeRelativeError(actual, g.RunOnCpu(host, {}, core_count, tile_count)[0]), 0);
    }
  }
}

TEST(CpuStorage, Float16NeedsBothTheOptionAndHalfPrecision) {
  TestGraph half;
  half.set_precision(op::Precision::kHalf);
  AddInvertedResidual(half, 48, 1);
  EXPECT_THAT(ListFloat16Buffers(half, {}), ::testing::IsEmpty());
  TestGraph full;
  AddInvertedResidual(full, 48, 1);
  EXPECT_THAT(ListFloat16Buffers(full, {.store_float16 = true}), ::testing::IsEmpty());
}

}  // namespace
}  // namespace catamount::testing
