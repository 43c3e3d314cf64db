// Runs the CUDA kernels on the emulator, against the reference interpreter.

#include <set>

#include "backends/gpu/device_executable.h"
#include "backends/gpu/lower.h"
#include "backends/gpu_graphs.h"
#include "cuda/emulated_device.h"
#include "graph/interpreter.h"

namespace catamount::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsSupersetOf;

constexpr gpu::DeviceProperties kTuring = {75, 40, 64 << 10};
constexpr gpu::DeviceProperties kAmpere = {80, 108, 163 << 10};
constexpr gpu::DeviceProperties kHopper = {90, 132, 227 << 10};

/// The schedule with one kernel per step: the candidate with `index`, or else the last.
gpu::Schedule LowerCandidate(const TestGraph& g, const gpu::DeviceProperties& properties,
                             size_t index) {
  gpu::Schedule schedule = gpu::Lower(g.graph(), properties, false);
  for (gpu::Step& step : schedule.steps) {
    step.kernels = {step.kernels[std::min(index, step.kernels.size() - 1)]};
    step.library_gemms.clear();
  }
  return schedule;
}

/// The largest relative error of an output.
double MeasureError(const TestGraph& g, gpu::Schedule schedule,
                    const gpu::DeviceProperties& properties, const std::vector<Tensor>& expected) {
  EmulatedDevice device(properties);
  ThreadPool thread_pool(1);
  // The constructor runs every step once.
  gpu::DeviceExecutable executable(std::move(schedule), device, {.isolate_buffers = true},
                                   g.inputs(), thread_pool);
  double max_error = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    const Tensor actual = executable.ReadValue(g.graph().outputs()[i]->input(0), thread_pool);
    max_error = std::max(max_error, ComputeRelativeError(actual, expected[i]));
  }
  return max_error;
}

/// Checks each candidate that has a kernel label not yet in `labels`, and adds its labels.
void CheckCandidates(const TestGraph& g, const gpu::DeviceProperties& properties, double tolerance,
                     std::set<std::string>& labels) {
  constexpr size_t kMaxCandidates = 6;
  const std::vector<Tensor> expected = Interpret(g.graph(), g.inputs());
  for (size_t index = 0; index < kMaxCandidates; ++index) {
    gpu::Schedule schedule = LowerCandidate(g, properties, index);
    const size_t known_count = labels.size();
    std::string description;
    for (const gpu::Step& step : schedule.steps) {
      labels.insert(step.kernels[0].label);
      description += fmt::format("\n{} ({})", step.summary, step.kernels[0].label);
    }
    if (labels.size() == known_count) continue;
    EXPECT_LE(MeasureError(g, std::move(schedule), properties, expected), tolerance) << description;
  }
}

void CheckFirstCandidate(const TestGraph& g, const gpu::DeviceProperties& properties,
                         double tolerance) {
  EXPECT_LE(MeasureError(g, LowerCandidate(g, properties, 0), properties,
                         Interpret(g.graph(), g.inputs())),
            tolerance)
      << "sm_" << properties.capability;
}

void BuildConvolution(TestGraph& g, bool is_integer, const LayerCase& layer) {
  g.set_precision(op::Precision::kHalf);
  g.Output(is_integer ? IntegerConv(g, AddUint8Input(g, layer.input), layer.outputs, layer.window,
                                    layer.groups)
                      : g.Conv(g.Input(layer.input), layer.outputs, layer.window, layer.groups));
}

class TensorCoreGemm : public ::testing::TestWithParam<std::tuple<gpu::DeviceProperties, bool>> {};

TEST_P(TensorCoreGemm, EveryTileMatchesTheReference) {
  auto [properties, is_integer] = GetParam();
  std::set<std::string> labels;
  // Ragged in M, N and K, and deep enough to wrap around the ring buffer of stages.
  TestGraph g;
  BuildConvolution(g, is_integer, {{1, 14, 15, is_integer ? 64 : 32}, 200, SquareWindow(3, 1, 1)});
  for (const int64_t processor_count : {1, 8, 132}) {
    properties.processor_count = processor_count;
    CheckCandidates(g, properties, is_integer ? 0 : kFloat16Error, labels);
  }
  EXPECT_THAT(labels, IsSupersetOf({"tensor 64x16", "tensor 64x32", "tensor 64x64", "tensor 64x128",
                                    "tensor 128x32", "tensor 128x64", "tensor 128x128",
                                    "tensor 128x256", "tensor 256x128"}));
  EXPECT_EQ(::testing::Value(labels, ::testing::Contains(HasSubstr("/"))),
            properties.has_clusters());
}

TEST_P(TensorCoreGemm, StemsGroupsAndSplitKMatchTheReference) {
  const auto [properties, is_integer] = GetParam();
  TestGraph g;
  for (const LayerCase& layer : GetLayerCases()) {
    if (CountElements(layer.input) < 30000 && layer.outputs < 100)
      BuildConvolution(g, is_integer, layer);
  }
  CheckFirstCandidate(g, properties, is_integer ? 0 : kFloat16Error);
}

INSTANTIATE_TEST_SUITE_P(Emulated, TensorCoreGemm,
                         ::testing::Combine(::testing::Values(kAmpere, kHopper), ::testing::Bool()),
                         [](const auto& info) {
                           return fmt::format("sm_{}_{}", std::get<0>(info.param).capability,
                                              std::get<1>(info.param) ? "int8" : "fp16");
                         });

TEST(EmulatedCuda, EveryAttentionTileMatchesTheReference) {
  TestGraph g;
  BuildAttentionSizes(g);
  std::set<std::string> labels;
  CheckCandidates(g, kAmpere, kFloat16Error, labels);
  EXPECT_THAT(labels, IsSupersetOf({"64x64", "112x112", "32x112"}));
}

TEST(EmulatedCuda, EveryWindowTileMatchesTheReference) {
  TestGraph g;
  BuildHalfWindows(g);
  std::set<std::string> labels;
  for (const int64_t processor_count : {1, 132}) {
    CheckCandidates(g, {80, processor_count, kAmpere.shared_bytes}, kFloat16Error, labels);
  }
  EXPECT_THAT(labels, IsSupersetOf({"7x4", "4x8", "4x4", "2x8", "2x4", "1x4", "1x2"}));
}

TEST(EmulatedCuda, HalfReductionsMatchTheReference) {
  TestGraph g;
  BuildHalfReductions(g);
  CheckFirstCandidate(g, {80, 1, kAmpere.shared_bytes}, kFloat16Error);
}

TEST(EmulatedCuda, TransformerBlockAndGpuOnlyLayersMatchOnEachArchitecture) {
  TestGraph half;
  BuildHalfAttention(half);
  for (const gpu::DeviceProperties& properties : {kTuring, kAmpere, kHopper})
    CheckFirstCandidate(half, properties, kFloat16Error);
  TestGraph gpu_only;
  BuildGpuOnlyLayers(gpu_only);
  CheckFirstCandidate(gpu_only, kHopper, kTolerance);
}

TEST(EmulatedCuda, DetectsPlantedFaults) {
  TestGraph g;
  BuildConvolution(g, false, {{1, 9, 9, 128}, 16, SquareWindow(3, 1, 1)});
  const std::vector<Tensor> expected = Interpret(g.graph(), g.inputs());
  for (const auto& [properties, original, fault] :
       std::vector<std::tuple<gpu::DeviceProperties, std::string, std::string>>{
           {kAmpere, "(chunk ^ row % 8)", "(chunk ^ row % 4)"},
           {kAmpere, "BARRIER;\nfetch_next();", "fetch_next();"},
           {kHopper, "64ull << 32", "32ull << 32"},
           {kHopper, "wait_for_copies<PREFETCH - 1>", "wait_for_copies<PREFETCH>"}}) {
    gpu::Schedule schedule = LowerCandidate(g, properties, 0);
    std::string& text = schedule.steps.back().kernels[0].source;
    text.replace(text.find(original), original.size(), fault);
    EXPECT_GT(MeasureError(g, std::move(schedule), properties, expected), 0.1) << fault;
  }
}

}  // namespace
}  // namespace catamount::testing
