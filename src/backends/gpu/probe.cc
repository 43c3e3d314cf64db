#include "backends/gpu/probe.h"

#include <algorithm>
#include <cmath>

#include "backends/executable.h"
#include "base/check.h"
#include "base/numeric.h"
#include "base/option_names.h"
#include "catamount/transfer.h"
#include "graph/rounding_analysis.h"

namespace catamount::gpu {
namespace {

/// Relative RMS errors, far above the rounding error of one step and below the effect of a bug.
constexpr double kFloatTolerance = 1e-3;
constexpr double kHalfTolerance = 2e-2;

bool IsHalfLayer(const Node& node) { return GetLayerPrecision(node) == LayerPrecision::kHalf; }

std::vector<Tensor> RunOnCpu(const Graph& graph, std::span<const Tensor> inputs, ThreadPool& pool) {
  WeightStore weights;
  const auto cpu = FindBackend("cpu");
  return Executable(graph, {}, cpu.get(), pool.size(), weights).Run(inputs, pool, nullptr);
}

/// Returns the fraction of elements whose relative error exceeds `tolerance`.
double ComputeMismatchRate(const Tensor& actual, const Tensor& expected, double tolerance) {
  const Tensor a = actual.ConvertedTo(DType::kFloat32);
  const Tensor b = expected.ConvertedTo(DType::kFloat32);
  int64_t mismatch_count = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const float x = a.values<float>()[i];
    const float y = b.values<float>()[i];
    const bool matches =
        x == y || std::abs(x - y) <= tolerance * std::abs(y) || (std::isnan(x) && std::isnan(y));
    mismatch_count += matches ? 0 : 1;
  }
  return static_cast<double>(mismatch_count) / static_cast<double>(a.size());
}

/// Whether a rounding error in an operand can change the result by a whole unit.
bool IsDiscontinuous(const Node& node) {
  using enum op::Unary::Kind;
  if (!IsLayer(node)) return false;
  const Value result = node.result();
  return result.dtype() != DType::kFloat32 || Is(result, kFloor) || Is(result, kCeil) ||
         Is(result, kRound) || Is(result, op::Binary::Kind::kMod);
}

/// Checks each fusion region on the operands that the device computed, so errors do not accumulate.
bool CheckEachRegion(DeviceExecutable& executable, std::span<const Tensor> inputs, double tolerance,
                     ThreadPool& pool) {
  constexpr double kMaxMismatchRate = 0.1;
  const Schedule& schedule = executable.schedule();
  executable.CopyInputs(inputs, pool);
  size_t next_step = 0;
  for (const auto& [region, end_step] : schedule.regions) {
    if (next_step == end_step) continue;
    const std::vector<const Node*> nodes = region.GetNodes();
    std::map<Value, Slot> slots;
    std::vector<Tensor> operands;
    bool underflows = false;
    for (const Node* node : nodes) {
      for (const Value input : node->inputs()) {
        if (Is<op::Constant>(input)) {
          underflows |= HasUnderflowingSample(LoadConstant(input));
        } else if (std::ranges::count(nodes, &input.node()) == 0 &&
                   slots.emplace(input, std::ssize(operands)).second) {
          operands.push_back(executable.ReadValue(input, pool));
          underflows |= HasUnderflowingSample(operands.back());
        }
      }
    }
    while (next_step < end_step) executable.EnqueueStep(next_step++);
    const Tensor actual = executable.ReadValue(region.result(), pool);
    const Graph subgraph = ExtractSegment(nodes, slots).graph;
    if (subgraph.outputs().empty()) continue;
    const Tensor expected = RunOnCpu(subgraph, operands, pool)[0];
    const double error = ComputeRelativeError(actual, expected);
    if (error <= tolerance ||
        (std::ranges::any_of(subgraph.nodes(), IsDiscontinuous) &&
         ComputeMismatchRate(actual, expected, tolerance) <= kMaxMismatchRate)) {
      continue;
    }
    if (schedule.overflow_flag && (underflows || HasUnderflowingSample(expected))) return false;
    Fail<Error>(
        "layer '{}' differs from the CPU's result by a relative RMS error of {:.2g}, but the "
        "tolerance is {}; keep it off the device with {}",
        region.first().name(), error, tolerance, kOnCpuOption);
  }
  return executable.Synchronize({}, pool);
}

}  // namespace

std::vector<Tensor> MakeProbeInputs(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const Node* input : graph.inputs()) {
    inputs.push_back(
        MakeRandomTensor(input->result().dtype(), GetShape(input->result()), inputs.size()));
  }
  return inputs;
}

bool CheckAgainstCpu(const Graph& graph, DeviceExecutable& executable,
                     std::span<const Tensor> inputs, ThreadPool& pool) {
  const std::vector<Tensor> expected = RunOnCpu(graph, inputs, pool);
  std::vector<Tensor> actual;
  actual.reserve(expected.size());
  for (const Tensor& tensor : expected) actual.emplace_back(tensor.dtype(), tensor.shape());
  if (!executable.Run(inputs, actual, pool)) return false;

  const double tolerance =
      std::ranges::any_of(graph.nodes(), IsHalfLayer) ? kHalfTolerance : kFloatTolerance;
  const auto matches = [&](const Tensor& a, const Tensor& b) {
    return ComputeRelativeError(a, b) <= tolerance;
  };
  // A deep model may amplify rounding errors, so a mismatch at the outputs does not prove a bug.
  return std::ranges::equal(actual, expected, matches) ||
         CheckEachRegion(executable, inputs, tolerance, pool);
}

bool AmplifiesUnderflow(const Graph& graph) {
  // Denormal weights err by up to 2^-25 each, or about 2^-20 in a sum. bfloat16 rounds at 2^-9.
  constexpr float kMaxWeight = 1 << 11;
  return std::ranges::any_of(graph.nodes(), [](const Node& node) {
    return IsHalfLayer(node) && Is<op::Constant>(node.input(1)) &&
           GetMaxMagnitude(node.input(1)) > kMaxWeight;
  });
}

bool HasUnderflowingSample(const Tensor& tensor) {
  // Between this and fp16's smallest denormal there are still more bits than bfloat16 has.
  constexpr float kMinMagnitude = 1.0F / (1 << 13);
  if (tensor.dtype() != DType::kFloat32 || tensor.size() == 0) return false;
  const Tensor on_host = TransferTensor(tensor, {});
  const int64_t length = tensor.rank() < 2 ? tensor.size() : tensor.size() / tensor.shape()[0];
  for (auto rest = on_host.values<float>(); !rest.empty(); rest = rest.subspan(length)) {
    const auto sample = rest.first(length);
    if (std::ranges::all_of(sample, [](float x) { return std::abs(x) < kMinMagnitude; }) &&
        std::ranges::any_of(sample, [](float x) { return x != 0; })) {
      return true;
    }
  }
  return false;
}

}  // namespace catamount::gpu
