#include "backends/gpu/backend.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "backends/gpu/lower.h"
#include "backends/gpu/probe.h"
#include "base/option_names.h"
#include "base/text.h"

namespace catamount::gpu {
namespace {

/// Parses "cuda[:N]" or "opencl[:N]".
std::optional<DeviceId> ParseDeviceId(std::string_view target) {
  const size_t colon = target.find(':');
  const std::string_view driver = target.substr(0, colon);
  const std::optional<int> index =
      colon == std::string_view::npos ? 0 : ParseNumber(target.substr(colon + 1), 0);
  if (!index || (driver != "cuda" && driver != "opencl")) return std::nullopt;
  return DeviceId{driver == "cuda" ? DeviceId::Type::kCuda : DeviceId::Type::kOpenCl, *index};
}

Device& OpenTarget(std::string_view target) {
  if (const std::optional<DeviceId> id = ParseDeviceId(target)) return OpenDevice(*id);
  try {
    return OpenCudaDevice(0);
  } catch (const Error& cuda_error) {
    return WithErrorContext(fmt::format("no GPU was found: {}", cuda_error.what()),
                            []() -> Device& { return OpenOpenClDevice(0, true); });
  }
}

/// It builds its DeviceExecutable in the first run, so a machine without the device can create it.
/// A run that exceeds the range of fp16 uses a second executable, which computes in f32.
class GpuPlan final : public Plan {
 public:
  GpuPlan(const Graph& graph, std::string target, const DebugOptions& options)
      : graph_(graph.Clone()), target_(std::move(target)), options_(options) {}

  void Run(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool& pool,
           std::vector<StepTime>* times) const override {
    if (SelectExecutable(inputs, pool).Run(inputs, outputs, pool, times)) return;
    GetF32Executable(pool).Run(inputs, outputs, pool, times);
  }

  void Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs,
               ThreadPool& pool) const override {
    DeviceExecutable& executable = SelectExecutable(inputs, pool);
    executable.Enqueue(inputs, pool);
    pending_ = {&executable, inputs, outputs};
  }

  void Synchronize(ThreadPool& pool) const override {
    const auto [executable, inputs, outputs] = std::exchange(pending_, {});
    if (executable == nullptr || executable->Synchronize(outputs, pool)) return;
    GetF32Executable(pool).Run(inputs, outputs, pool);
  }

 private:
  DeviceExecutable& SelectExecutable(std::span<const Tensor> inputs, ThreadPool& pool) const {
    if (!executable_ && !f32_executable_) executable_ = BuildExecutable(false, pool);
    const bool needs_f32 = !executable_ || (executable_->schedule().overflow_flag &&
                                            std::ranges::any_of(inputs, HasUnderflowingSample));
    return needs_f32 ? GetF32Executable(pool) : *executable_;
  }

  DeviceExecutable& GetF32Executable(ThreadPool& pool) const {
    if (!f32_executable_) f32_executable_ = BuildExecutable(true, pool);
    return *f32_executable_;
  }

  /// Returns null if the model exceeds the range of fp16.
  std::unique_ptr<DeviceExecutable> BuildExecutable(bool force_f32, ThreadPool& pool) const {
    if (!force_f32 && AmplifiesUnderflow(graph_)) return nullptr;
    Device& device = OpenTarget(target_);
    DeviceProperties properties = device.properties();
    properties.capability = options_.capability.value_or(properties.capability);
    const std::vector<Tensor> inputs = MakeProbeInputs(graph_);
    auto executable = std::make_unique<DeviceExecutable>(Lower(graph_, properties, force_f32),
                                                         device, options_, inputs, pool);
    const bool is_in_range = WithErrorContext(
        device.name(), [&] { return CheckAgainstCpu(graph_, *executable, inputs, pool); });
    return is_in_range ? std::move(executable) : nullptr;
  }

  Graph graph_;
  std::string target_;
  DebugOptions options_;
  // The thread pool's lock guards these.
  mutable std::unique_ptr<DeviceExecutable> executable_;
  mutable std::unique_ptr<DeviceExecutable> f32_executable_;
  mutable std::tuple<DeviceExecutable*, std::span<const Tensor>, std::span<Tensor>> pending_;
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(std::string_view target, std::vector<std::string> on_cpu, const DebugOptions& options)
      : target_(target), on_cpu_(std::move(on_cpu)), options_(options) {}

  std::string_view device() const override { return "gpu"; }
  std::string_view target() const override { return target_; }
  std::string packing() const override { return host_->packing(); }
  const Backend* host() const override { return host_.get(); }

  bool IsAvailable() const override {
    try {
      OpenTarget(target_);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  double EstimateTransferSeconds(int64_t bytes) const override {
    constexpr double kLatencySeconds = 30e-6;
    constexpr double kBytesPerSecond = 8e9;
    if (options_.ignore_transfer_cost) return 0;
    return kLatencySeconds + static_cast<double>(bytes) / kBytesPerSecond;
  }

  std::string GetUnsupportedReason(const Node& node) const override {
    const auto matches = [&](const std::string& name) { return MatchesLayerName(node, name); };
    return std::ranges::any_of(on_cpu_, matches) ? fmt::format("{} names it", kOnCpuOption)
                                                 : gpu::GetUnsupportedReason(node);
  }

  std::vector<FusionRegion> FindFusionRegions(const Graph& graph) const override {
    return catamount::FindFusionRegions(graph, kFusionRules);
  }

  std::unique_ptr<Plan> MakePlan(const Graph& graph, int /*core_count*/,
                                 WeightStore& /*weights*/) const override {
    return std::make_unique<GpuPlan>(graph, target_, options_);
  }

 private:
  std::string target_;
  std::vector<std::string> on_cpu_;
  DebugOptions options_;
  std::shared_ptr<const Backend> host_ = FindBackend("cpu");
};

}  // namespace

bool IsTarget(std::string_view target) { return target == "gpu" || ParseDeviceId(target); }

std::shared_ptr<const Backend> MakeBackend(std::string_view target, std::vector<std::string> on_cpu,
                                           const DebugOptions& options) {
  return std::make_shared<GpuBackend>(target, std::move(on_cpu), options);
}

}  // namespace catamount::gpu
