// The allocator, kernel compiler, autotuner and executable of the GPU back end, on a mock device.

#include <cstring>
#include <set>

#include "backends/gpu/autotuner.h"
#include "backends/gpu/device_executable.h"
#include "backends/gpu/lower.h"
#include "base/memory.h"
#include "harness.h"
#include "support/errors.h"
#include "support/host_stream.h"

namespace catamount::testing::gpu_execution {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

/// Its kernels compute nothing, but record their launches and advance a simulated clock.
class MockDevice final : public gpu::Device {
 public:
  MockDevice() : Device({DeviceId::Type::kCuda, 0}) {}

  std::map<std::string, double> launch_seconds;  ///< By label.
  /// The labels of the library calls, each with whether its ReLU propagates NaN.
  std::map<std::string, bool> libraries;
  std::vector<std::string> compiled;
  std::vector<std::string> launched;
  int synchronize_count = 0;

  std::string name() const override { return "mock"; }
  gpu::DeviceProperties properties() const override { return {}; }
  gpu::Address Allocate(int64_t bytes, bool /*is_output*/) override {
    const std::shared_ptr<std::byte> memory = catamount::Allocate(bytes + 1);
    std::memset(memory.get(), 0, bytes);
    return {memory};
  }
  std::unique_ptr<gpu::Stream> CreateStream() override {
    return std::make_unique<MockStream>(*this);
  }

 private:
  class MockStream final : public HostStream {
   public:
    explicit MockStream(MockDevice& device) : device_(device) {}

    void Synchronize(ThreadPool& /*pool*/) override { ++device_.synchronize_count; }

    double MeasureSeconds(const gpu::Command& command, ThreadPool& /*pool*/) override {
      elapsed_seconds_ = 0;
      command();
      return elapsed_seconds_;
    }

    std::vector<gpu::Launcher> Compile(std::span<const gpu::Kernel* const> kernels,
                                       ThreadPool& /*pool*/) override {
      std::vector<gpu::Launcher> launchers;
      launchers.reserve(device_.libraries.size());
      for (const gpu::Kernel* kernel : kernels) {
        device_.compiled.push_back(kernel->name);
        launchers.push_back(MakeLauncher(kernel->label, false));
      }
      return launchers;
    }

    std::vector<gpu::Launcher> FindLibraryLaunchers(const gpu::LibraryGemm& /*gemm*/) override {
      std::vector<gpu::Launcher> launchers;
      launchers.reserve(device_.libraries.size());
      for (const auto& [label, propagates_nan] : device_.libraries) {
        launchers.push_back(MakeLauncher(label, propagates_nan));
      }
      return launchers;
    }

   private:
    gpu::Launcher MakeLauncher(const std::string& label, bool copies_input) {
      return {label, [this, label, copies_input](std::span<const gpu::Address> arguments) {
                return [=, this, addresses = std::vector(arguments.begin(), arguments.end())] {
                  device_.launched.push_back(label);
                  elapsed_seconds_ += device_.launch_seconds[label];
                  if (!copies_input) return;
                  CopyOnDevice(addresses[gpu::LibraryGemm::kInput],
                               addresses[gpu::LibraryGemm::kResult], sizeof(float));
                };
              }};
    }

    MockDevice& device_;
    double elapsed_seconds_ = 0;
  };
};

class GpuExecution : public ::testing::Test {
 protected:
  /// Lowers `layer_count` dense layers of equal shapes.
  gpu::Schedule LowerDenseLayers(int layer_count) {
    Value x = g.Input({4, 8});
    for (int i = 0; i < layer_count; ++i) x = g.Dense(x, 8);
    g.Output(x);
    return gpu::Lower(g.graph(), device.properties(), false);
  }

  static gpu::Kernel MakeKernel(const std::string& label) {
    return {.label = label, .name = label};
  }

  /// Returns the profile label that the autotuner selects for each step of `schedule`.
  std::vector<std::string> Tune(const gpu::Schedule& schedule) {
    const auto stream = device.CreateStream();
    const gpu::BufferAllocator allocator(schedule, device, false, pool);
    const gpu::KernelCompiler compiler(schedule.steps, *stream, pool);
    gpu::Autotuner autotuner(allocator, compiler, *stream, pool);
    std::vector<std::string> labels;
    labels.reserve(schedule.steps.size());
    for (const gpu::Step& step : schedule.steps) labels.push_back(autotuner.Tune(step).second);
    return labels;
  }

  TestGraph g;
  MockDevice device;
  ThreadPool pool{1};
};

TEST_F(GpuExecution, AllocatorPacksTemporariesIntoOneArenaUnlessIsolated) {
  const gpu::Schedule schedule = LowerDenseLayers(5);
  const auto locate_temporaries = [&](bool isolate_buffers) {
    const gpu::BufferAllocator allocator(schedule, device, isolate_buffers, pool);
    std::set<void*> allocations;
    std::set<std::byte*> pointers;
    for (BufferId id = 0; id < std::ssize(schedule.buffers); ++id) {
      if (!schedule.buffers[id].is_temporary()) continue;
      allocations.insert(allocator.GetAddress({.buffer = id}).allocation.get());
      pointers.insert(GetHostPointer(allocator.GetAddress({.buffer = id})));
    }
    return std::pair<int, int>(allocations.size(), pointers.size());
  };
  EXPECT_EQ(locate_temporaries(false), std::pair(1, 2));
  EXPECT_EQ(locate_temporaries(true), std::pair(4, 4));
}

TEST_F(GpuExecution, AllocatorSharesConstantsWhileAPlanHoldsThem) {
  int load_count = 0;
  const auto load = [&] { return Tensor::Of<int32_t>({1}, {++load_count}); };
  const gpu::Schedule schedule = {
      .buffers = {{Buffer::Kind::kConstant, StorageType::kInt32, sizeof(int32_t)}},
      .constants = {{"key", load}}};
  const auto read_constant = [](const gpu::BufferAllocator& allocator) {
    return *reinterpret_cast<int32_t*>(GetHostPointer(allocator.GetAddress({})));
  };
  {
    const gpu::BufferAllocator first(schedule, device, false, pool);
    EXPECT_EQ(read_constant(first), 1);
    EXPECT_EQ(read_constant(gpu::BufferAllocator(schedule, device, false, pool)), 1);
  }
  EXPECT_EQ(read_constant(gpu::BufferAllocator(schedule, device, false, pool)), 2);
}

TEST_F(GpuExecution, CompilerCompilesEachDistinctKernelOnce) {
  const std::vector<gpu::Step> steps = {
      {.kernels = {MakeKernel("a"), MakeKernel("b")}},
      {.kernels = {MakeKernel("a")}, .library_gemms = {{.epilogue_kernel = MakeKernel("c")}}}};
  const auto stream = device.CreateStream();
  const gpu::KernelCompiler compiler(steps, *stream, pool);
  EXPECT_THAT(device.compiled, ElementsAre("a", "b", "c"));
  EXPECT_EQ(compiler.GetLauncher(MakeKernel("b")).label, "b");
}

TEST_F(GpuExecution, AutotunerSelectsTheFastestKernelAndTimesEqualStepsOnce) {
  device.launch_seconds = {{"a", 3e-5}, {"b", 1e-5}, {"c", 2e-5}};
  const gpu::Step step = {.summary = "gemm",
                          .kernels = {MakeKernel("a"), MakeKernel("b"), MakeKernel("c")}};
  EXPECT_THAT(Tune({.steps = {step}}), ElementsAre("gemm (b)"));
  const size_t launch_count = std::exchange(device.launched, {}).size();
  EXPECT_THAT(Tune({.steps = {step, step}}), ElementsAre("gemm (b)", "gemm (b)"));
  EXPECT_THAT(device.launched, SizeIs(launch_count));
}

TEST_F(GpuExecution, AutotunerRejectsALibraryWhoseReluDropsNan) {
  device.launch_seconds = {{"kernel", 9e-5}, {"drops", 1e-5}, {"propagates", 2e-5}};
  device.libraries = {{"drops", false}, {"propagates", true}};
  const View input = {.buffer = 0};
  const View output = {.buffer = 1};
  gpu::Schedule schedule = {
      .buffers = {{Buffer::Kind::kInput, StorageType::kFloat32, sizeof(float)},
                  {Buffer::Kind::kOutput, StorageType::kFloat32, sizeof(float)}},
      .steps = {{.summary = "gemm",
                 .kernels = {MakeKernel("kernel")},
                 .library_gemms = {{.arguments = {input, input, output, output, output}}}}}};
  EXPECT_THAT(Tune(schedule), ElementsAre("gemm (drops)"));
  schedule.steps[0].library_gemms[0].applies_relu = true;
  EXPECT_THAT(Tune(schedule), ElementsAre("gemm (propagates)"));
}

TEST_F(GpuExecution, EnqueueLaunchesEveryStepWithoutWaiting) {
  gpu::Schedule schedule = LowerDenseLayers(3);
  gpu::DeviceExecutable executable(std::move(schedule), device, {}, g.inputs(), pool);
  device.launched.clear();
  device.synchronize_count = 0;
  executable.Enqueue(g.inputs(), pool);
  EXPECT_THAT(device.launched, SizeIs(3));
  EXPECT_EQ(device.synchronize_count, 0);
  EXPECT_TRUE(executable.Synchronize({}, pool));
  EXPECT_EQ(device.synchronize_count, 1);
}

TEST_F(GpuExecution, ExecutableRejectsATensorOnAnotherDevice) {
  gpu::Schedule schedule = LowerDenseLayers(1);
  gpu::DeviceExecutable executable(std::move(schedule), device, {}, g.inputs(), pool);
  std::vector foreign = {
      Tensor::Borrow(DType::kFloat32, {4, 8}, nullptr, nullptr, {DeviceId::Type::kCuda, 1})};
  const auto names_both_devices = FailsWith<InputError>("cpu or cuda:0", "on cuda:1");
  EXPECT_THAT([&] { executable.Enqueue(foreign, pool); }, names_both_devices);
  EXPECT_THAT([&] { executable.Run(g.inputs(), foreign, pool); }, names_both_devices);
}

}  // namespace
}  // namespace catamount::testing::gpu_execution
