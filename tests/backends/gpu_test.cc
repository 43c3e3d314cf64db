// Tests of the GPU back end, in addition to those that all back ends share.

#include <array>
#include <cmath>
#include <limits>

#include "backends/executable.h"
#include "backends/gpu/cuda/api.h"
#include "backends/gpu/cuda/nvrtc.h"
#include "backends/gpu/lower.h"
#include "backends/gpu/probe.h"
#include "base/numeric.h"
#include "catamount/transfer.h"
#include "gpu_graphs.h"
#include "graph/interpreter.h"
#include "random_graph.h"
#include "support/errors.h"

namespace catamount::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using Arithmetic = op::Binary::Kind;

class OnDevice : public ::testing::Test {
  void SetUp() override {
    if (GetTestDevice().empty()) GTEST_SKIP() << "CATAMOUNT_TEST_DEVICE is not set";
  }
};

TEST_F(OnDevice, EveryF32GemmMatchesTheReference) {
  TestGraph g;
  BuildFloatLayers(g, op::Precision::kFloat32);
  EXPECT_TRUE(EveryVariantMatchesReference(g));
}

TEST_F(OnDevice, EveryFp16GemmMatchesTheReference) {
  TestGraph g;
  BuildFloatLayers(g, op::Precision::kHalf);
  BuildHalfAttention(g);
  EXPECT_TRUE(EveryVariantMatchesReference(g, kFloat16Error));
}

TEST_F(OnDevice, EveryAttentionKernelMatchesTheReference) {
  TestGraph g;
  BuildAttentionSizes(g);
  EXPECT_TRUE(EveryVariantMatchesReference(g, kFloat16Error));
}

TEST_F(OnDevice, EveryWindowKernelMatchesTheReference) {
  TestGraph g;
  BuildHalfWindows(g);
  EXPECT_TRUE(EveryVariantMatchesReference(g, kFloat16Error));
}

TEST_F(OnDevice, HalfReductionsMatchTheReference) {
  TestGraph g;
  BuildHalfReductions(g);
  EXPECT_TRUE(MatchesReference(g, kFloat16Error));
}

TEST_F(OnDevice, EveryInt8GemmIsBitExact) {
  TestGraph g;
  BuildIntegerLayers(g);
  EXPECT_TRUE(EveryVariantMatchesReference(g, 0));
}

TEST_F(OnDevice, RoundsToSixteenBitFormatsExactly) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  TestGraph g;
  // Ties, fp16's denormals and overflow, and non-finite values.
  const Tensor edges =
      Tensor::Of<float>({8}, {2049, 2051, -257, 259, 65520, -kInfinity, std::nanf(""), 0});
  for (const Tensor& x : {edges, MakeRandomTensor(DType::kFloat32, {64}, 1),
                          MakeRandomTensor(DType::kFloat32, {64}, 2, 1e-6F)}) {
    for (const auto format :
         {op::RoundFloat::Format::kFloat16, op::RoundFloat::Format::kBfloat16}) {
      g.Output(g->Add(op::RoundFloat{format}, {g.Input(x)}));
    }
  }
  EXPECT_TRUE(MatchesReference(g, 0));
}

TEST_F(OnDevice, OperatorsWithoutCpuKernelsMatchTheReference) {
  TestGraph g;
  BuildGpuOnlyLayers(g);
  EXPECT_TRUE(MatchesReference(g));
}

TEST_F(OnDevice, FallsBackToF32OutsideTheRangeOfFp16) {
  // The input's magnitude, and the first layer's gain, which the second undoes.
  for (const auto& [magnitude, gain, storage] : {std::tuple{1.0F, 1.0F, "f16"},
                                                 {1e6F, 1.0F, "f32"},
                                                 {1e-7F, 1.0F, "f32"},
                                                 {1.0F, 1e6F, "f32"},
                                                 {1.0F, 1e-7F, "f32"}}) {
    TestGraph g;
    const auto dense = [&](Value x, float deviation) {
      return g->Add(op::Dense{op::Precision::kHalf}, {x, g.RandomConstant({16, 16}, deviation),
                                                      g->Constant(MakeFilledTensor({16}, 0.0F))});
    };
    g.Output(dense(dense(g.Input(MakeRandomTensor(DType::kFloat32, {3, 16}, 1, magnitude)), gain),
                   1 / gain));
    std::vector<std::string> kernels;
    g.Run(gpu::DebugOptions(), &kernels);
    EXPECT_THAT(kernels, Contains(HasSubstr(storage)).Times(2)) << magnitude << " " << gain;
    EXPECT_TRUE(MatchesReference(g, kFloat16Error)) << magnitude << " " << gain;
  }
}

TEST_F(OnDevice, HalfIsAccurateForAnyChannelGain) {
  constexpr int64_t kChannelCount = 64;
  for (const float gain : {1e3F, 1e-3F, 1e-4F, 1e-5F}) {
    // The first layer scales every second channel by `gain`, and the second layer undoes that.
    const Shape shape = {kChannelCount, kChannelCount};
    Tensor first = MakeRandomTensor(DType::kFloat32, shape, 1, 0.125F);
    Tensor second = MakeRandomTensor(DType::kFloat32, shape, 2, 0.125F);
    for (int64_t i = 0; i < first.size(); ++i) {
      if (i / kChannelCount % 2 == 0) first.values<float>()[i] *= gain;
      if (i % 2 == 0) second.values<float>()[i] /= gain;
    }
    TestGraph g;
    Value x = g.Input({8, kChannelCount});
    for (const Tensor& weights : {first, second}) {
      x = g->Add(op::Dense{op::Precision::kHalf},
                 {x, g->Constant(weights), g->Constant(MakeFilledTensor({kChannelCount}, 0.0F))});
    }
    g.Output(x);
    EXPECT_TRUE(MatchesReference(g, kBfloat16Error)) << gain;
  }
}

gpu::Device& OpenTestDevice() {
  return GetTestDevice().starts_with("cuda") ? gpu::OpenCudaDevice(0)
                                             : gpu::OpenOpenClDevice(0, false);
}

TEST_F(OnDevice, ProbeNamesTheLayerOfAFaultyKernel) {
  TestGraph g;
  Value x = g.Input({4, 8});
  for (const auto& [name, columns] : {std::pair{"first", 12}, {"second", 16}, {"third", 4}}) {
    g->set_name(name);
    x = g.Dense(x, columns);
  }
  g.Output(x);
  gpu::Schedule schedule = gpu::Lower(g.graph(), OpenTestDevice().properties(), false);
  std::string& source = schedule.steps[1].kernels[0].source;
  source.replace(source.find("v[e] +="), 7, "v[e] -=");
  ThreadPool thread_pool(1);
  gpu::DeviceExecutable executable(std::move(schedule), OpenTestDevice(), {}, g.inputs(),
                                   thread_pool);
  EXPECT_THAT([&] { CheckAgainstCpu(g.graph(), executable, g.inputs(), thread_pool); },
              FailsWith<Error>("layer 'second' differs from the CPU", "CompileOptions::on_cpu"));
}

TEST_F(OnDevice, EnqueuedPlansCompleteInSynchronize) {
  TestGraph g;
  g.set_precision(op::Precision::kHalf);
  g.Output(g.Dense(g.Dense(g.Input({3, 16}), 16), 16));
  ThreadPool pool(1);
  WeightStore weights;
  const auto backend = FindBackend(GetTestDevice());
  const std::array plans = {backend->MakePlan(g.graph(), 1, weights),
                            backend->MakePlan(g.graph(), 1, weights)};
  // The second input overflows fp16, so Synchronize repeats its run in f32.
  const std::array inputs = {g.inputs()[0], MakeRandomTensor(DType::kFloat32, {3, 16}, 1, 1e6F)};
  std::array outputs = {MakeFilledTensor({3, 16}, 0.0F), MakeFilledTensor({3, 16}, 0.0F)};
  for (const size_t i : {0, 1}) plans[i]->Enqueue({&inputs[i], 1}, {&outputs[i], 1}, pool);
  for (const size_t i : {1, 0}) {
    plans[i]->Synchronize(pool);
    const Tensor expected = Interpret(g.graph(), std::span(&inputs[i], 1))[0];
    EXPECT_LE(ComputeRelativeError(outputs[i], expected), kFloat16Error) << i;
  }
}

TEST_F(OnDevice, DeviceTensorsPassInAndOutOfAnySegment) {
  TestGraph g;
  g.set_precision(op::Precision::kHalf);
  g->set_name("first");
  const Value hidden = g.Dense(g.Input({3, 16}), 16);
  g->set_name("second");
  g.Output(hidden);
  g.Output(g->Add(op::Clamp{}, {hidden}));
  const DeviceId device = OpenTestDevice().id();
  const std::vector inputs = {TransferTensor(g.inputs()[0], device)};
  const std::vector<Tensor> expected = Interpret(g.graph(), g.inputs());
  ThreadPool pool(1);
  WeightStore weights;
  for (const std::string on_cpu : {"first", "second"}) {
    const auto backend = gpu::MakeBackend(GetTestDevice(), {on_cpu});
    const size_t gpu_output = on_cpu == "first" ? 1 : 0;
    const Tensor destination = TransferTensor(MakeFilledTensor({3, 16}, 0.0F), device);
    const auto outputs = Executable(g.graph(), {}, backend.get(), 1, weights)
                             .Run(inputs, pool, nullptr, nullptr, {{gpu_output, destination}});
    EXPECT_EQ(outputs[gpu_output].device(), device);
    EXPECT_EQ(outputs[gpu_output].data(), destination.data());
    for (const size_t i : {0, 1}) {
      EXPECT_LE(ComputeRelativeError(TransferTensor(outputs[i], {}), expected[i]), kBfloat16Error)
          << "output " << i << " with " << on_cpu << " on the CPU";
    }
  }
}

TEST_F(OnDevice, ReportsMissingMemoryAndDevices) {
  EXPECT_THAT([] { OpenTestDevice().Allocate(int64_t{1} << 42); },
              FailsWith<Error>("too little device memory", "4194304 MiB"));
  TestGraph g;
  g.Output(g.Dense(g.Input({1, 2}), 2));
  EXPECT_THAT([&] { g.Run(GetTestDevice() + ":99", 1); }, FailsWith<Error>("there is no", "99"));
}

TEST(GpuSchedule, HalfBottleneckIsThreeLaunches) {
  TestGraph g;
  g.set_precision(op::Precision::kHalf);
  const auto relu = [&](Value x) { return g->Add(op::Clamp{}, {x}); };
  const Value x =
      relu(g.Conv(g->ToChannelsLast(g.Input({1, 3, 16, 16})), 64, SquareWindow(3, 2, 1)));
  const Value inner = relu(g.Conv(relu(g.Conv(x, 16, SquareWindow(1))), 16, SquareWindow(3, 1, 1)));
  const Value block = relu(g->Binary(Arithmetic::kAdd, g.Conv(inner, 64, SquareWindow(1)), x));
  g.Output(g->Add(op::Softmax{3}, {g.Dense(block, 10)}));
  const gpu::Schedule schedule = gpu::Lower(g.graph(), {90, 132, 227 << 10}, false);
  std::vector<std::string> summaries;
  summaries.reserve(schedule.steps.size());
  for (const gpu::Step& step : schedule.steps) summaries.push_back(step.summary);
  EXPECT_THAT(summaries, ::testing::ElementsAre("pad", "f16 conv 3x3 + clamp", "f16 gemm + clamp",
                                                "f16 conv 3x3 + clamp", "f16 gemm + add + clamp",
                                                "f16 gemm", "softmax"));
  EXPECT_EQ(schedule.views.at(block).storage, StorageType::kFloat16);
  const Value logits = g.graph().outputs()[0]->input(0).input(0);
  EXPECT_EQ(schedule.views.at(logits).storage, StorageType::kFloat32);
}

TEST(GpuSchedule, HalfAttentionIsOneLaunchWithNoCopies) {
  TestGraph g;
  BuildHalfAttention(g);
  std::vector<std::string> summaries;
  for (const gpu::Step& step : gpu::Lower(g.graph(), {90, 132, 227 << 10}, false).steps) {
    summaries.push_back(step.summary);
  }
  EXPECT_THAT(summaries, Contains("f16 attention").Times(1));
  EXPECT_THAT(summaries, ::testing::Not(Contains(::testing::AnyOf("copy", "softmax"))));
}

TEST(Nvrtc, CompilesTheKernelsForAmpereAndHopper) {
  if (gpu::cuda::TryLoadApi<gpu::cuda::Nvrtc>() == nullptr)
    GTEST_SKIP() << "NVRTC is not installed";
  TestGraph g;
  BuildFloatLayers(g, op::Precision::kFloat32);
  BuildFloatLayers(g, op::Precision::kHalf);
  BuildHalfAttention(g);
  BuildAttentionSizes(g);
  BuildHalfWindows(g);
  BuildIntegerLayers(g);
  BuildGpuOnlyLayers(g);
  const int graph_count = GetRandomGraphCount(0);
  for (const gpu::DeviceProperties& properties :
       {gpu::DeviceProperties{80, 108, 163 << 10}, gpu::DeviceProperties{90, 132, 227 << 10}}) {
    // Unless CATAMOUNT_RANDOM_GRAPHS is set, it compiles one kernel of each kind.
    std::map<std::string, gpu::Kernel> kernels;
    const auto add = [&](const Graph& graph) {
      for (const gpu::Step& step : gpu::Lower(graph, properties, false).steps) {
        const std::string kind = step.summary.substr(0, step.summary.find(" + "));
        for (const gpu::Kernel& kernel : step.kernels) {
          kernels[graph_count > 0
                      ? kernel.name
                      : kind + (kernel.label.find('/') != std::string::npos ? "/" : "")] = kernel;
        }
      }
    };
    add(g.graph());
    for (int seed = 0; seed < std::max(graph_count, 20); ++seed)
      add(RandomGraph(seed).graph().graph());
    for (const auto& [name, kernel] : kernels) {
      EXPECT_THAT(gpu::cuda::CompileKernel(kernel, properties), ::testing::StartsWith("\177ELF"))
          << kernel.source;
    }
  }
}

}  // namespace
}  // namespace catamount::testing
