#include "harness.h"

#include <cmath>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "backends/cpu/lower.h"
#include "backends/cpu/plan.h"
#include "backends/cpu/tile_loop.h"
#include "base/numeric.h"
#include "graph/interpreter.h"

namespace catamount::testing {
namespace {

using Runs = std::map<std::string, std::vector<Tensor>>;

::testing::AssertionResult CompareWithReference(const TestGraph& graph, const Runs& runs,
                                                double tolerance) {
  const std::vector<Tensor> expected = Interpret(graph.graph(), graph.inputs());
  for (const auto& [name, actual] : runs) {
    for (size_t i = 0; i < expected.size(); ++i) {
      const double error = ComputeRelativeError(actual[i], expected[i]);
      if (error <= tolerance) continue;
      return ::testing::AssertionFailure()
             << fmt::format("output {} has a relative error of {} on {}:\n{}", i, error, name,
                            ToString(graph.graph()));
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

Value TestGraph::Input(const Shape& shape) {
  return Input(MakeRandomTensor(DType::kFloat32, shape, ++seed_));
}

Value TestGraph::Input(const Tensor& value) {
  inputs_.push_back(value);
  return builder_.Input(fmt::format("x{}", inputs_.size()), GetTensorType(value));
}

Value TestGraph::RandomConstant(const Shape& shape, float deviation) {
  return builder_.Constant(MakeRandomTensor(DType::kFloat32, shape, ++seed_, deviation));
}

void TestGraph::Output(Value value) {
  builder_.Output(fmt::format("y{}", graph_.outputs().size()), value);
}

Value TestGraph::Conv(Value x, int64_t outputs, const op::Window& window, int64_t groups) {
  const int64_t inputs = x.dims().back().number() / groups;
  const auto fan_in = static_cast<float>(window[0].size * window[1].size * inputs);
  const Value weights =
      RandomConstant({outputs, window[0].size, window[1].size, inputs}, 1 / std::sqrt(fan_in));
  return builder_.Add(op::Conv{window, groups, precision_},
                      {x, weights, RandomConstant({outputs})});
}

Value TestGraph::Dense(Value x, int64_t outputs) {
  const int64_t inputs = x.dims().back().number();
  const Value weights =
      RandomConstant({outputs, inputs}, 1 / std::sqrt(static_cast<float>(inputs)));
  return builder_.Add(op::Dense{precision_}, {x, weights, RandomConstant({outputs})});
}

std::vector<Tensor> TestGraph::Run(std::string_view target, int core_count,
                                   std::vector<std::string>* labels) const {
  WeightStore weights;
  return Run(*FindBackend(target)->MakePlan(graph_, core_count, weights), core_count, labels);
}

std::vector<Tensor> TestGraph::Run(const gpu::DebugOptions& options,
                                   std::vector<std::string>* labels) const {
  WeightStore weights;
  const auto core_count = static_cast<int>(std::thread::hardware_concurrency());
  return Run(*gpu::MakeBackend(GetTestDevice(), {}, options)->MakePlan(graph_, core_count, weights),
             core_count, labels);
}

std::vector<Tensor> TestGraph::RunOnCpu(const cpu::Target& target,
                                        const cpu::LoweringOptions& options, int core_count,
                                        int64_t tile_count,
                                        std::vector<std::string>* labels) const {
  WeightStore weights;
  cpu::Schedule schedule = cpu::Lower(graph_, target, weights, options);
  std::vector<cpu::TileLoopSpec> loops;
  cpu::TileLoopFinder finder(schedule);
  for (size_t end = schedule.steps.size(); end > 0 && tile_count > 0;) {
    size_t begin = end - 1;
    for (finder.Start(begin); finder.Extend();) begin = finder.IsClosed() ? finder.begin() : begin;
    if (const cpu::StepInfo& last = schedule.steps[end - 1]->info; end - begin > 1) {
      loops.insert(loops.begin(),
                   {begin, end, std::min(tile_count, last.rows / last.writes.dependency->width)});
    }
    end = begin;
  }
  cpu::ApplyTileLoops(schedule, loops);
  return Run(*cpu::MakePlan(std::move(schedule), core_count), core_count, labels);
}

std::vector<Tensor> TestGraph::Run(const Plan& plan, int core_count,
                                   std::vector<std::string>* labels) const {
  // All bits set is NaN, which exposes any element that is read or returned without being written.
  constexpr size_t kPoisonedBytes = 1 << 20;
  ThreadPool thread_pool(core_count);
  std::memset(thread_pool.GetMemory(kPoisonedBytes), 0xff, kPoisonedBytes);
  std::vector<Tensor> outputs;
  for (const Node* output : graph_.outputs()) {
    outputs.emplace_back(output->input(0).dtype(), ToShape(output->input(0).dims()));
    std::ranges::fill(outputs.back().bytes(), std::byte{0xff});
  }
  std::vector<StepTime> times;
  plan.Run(inputs_, outputs, thread_pool, labels != nullptr ? &times : nullptr);
  for (const StepTime& step : times) labels->push_back(step.kernel);
  return outputs;
}

std::vector<std::string> TestGraph::GetKernelLabels() const {
  std::vector<std::string> labels;
  Run("cpu", 1, &labels);
  return labels;
}

op::Window SquareWindow(int64_t size, int64_t stride, int64_t padding, int64_t dilation) {
  return op::Window(2, {size, stride, dilation, padding, padding});
}

std::string GetTestDevice() {
  const char* device = std::getenv("CATAMOUNT_TEST_DEVICE");
  return device == nullptr ? "" : device;
}

double GetHalfTolerance() { return GetTestDevice().empty() ? kBfloat16Error : kFloat16Error; }

std::vector<std::string> GetLocalTargets() {
  if (!GetTestDevice().empty()) return {GetTestDevice()};
  std::vector<std::string> names;
  std::set<std::string> packings;
  for (const cpu::Target& target : cpu::GetTargets()) {
    const auto backend = FindBackend(target.name);
    if (backend->IsAvailable() && packings.insert(backend->packing()).second) {
      names.emplace_back(target.name);
    }
  }
  return names;
}

void ExpectKernel(const TestGraph& g, std::string_view target, const std::string& substring,
                  bool is_expected) {
  const auto targets = cpu::GetTargets();
  const auto found = std::ranges::find(targets, target, &cpu::Target::name);
  ASSERT_NE(found, targets.end()) << "unknown target " << target;
  WeightStore weights;
  const cpu::Schedule schedule = cpu::Lower(g.graph(), *found, weights);
  std::vector<std::string> labels;
  labels.reserve(schedule.steps.size());
  for (const auto& step : schedule.steps) labels.push_back(step->info.kernel);
  EXPECT_EQ(::testing::Value(labels, ::testing::Contains(::testing::HasSubstr(substring))),
            is_expected)
      << substring << " in " << ::testing::PrintToString(labels);
}

::testing::AssertionResult MatchesReference(const TestGraph& graph, double tolerance) {
  if (!GetTestDevice().empty()) {
    const bool isolate_buffers = std::getenv("CATAMOUNT_TEST_ISOLATE") != nullptr;
    return CompareWithReference(
        graph, {{GetTestDevice(), graph.Run({.isolate_buffers = isolate_buffers})}}, tolerance);
  }
  Runs runs;
  for (const int core_count : {1, 3}) {
    for (const std::string& target : GetLocalTargets()) {
      runs[fmt::format("{} with {} cores", target, core_count)] = graph.Run(target, core_count);
    }
    runs[fmt::format("tile loops with {} cores", core_count)] =
        graph.RunOnCpu(cpu::GetHostTarget(), {}, core_count, core_count == 1 ? 1000 : 7);
  }
  return CompareWithReference(graph, runs, tolerance);
}

::testing::AssertionResult EveryVariantMatchesReference(const TestGraph& graph, double tolerance) {
  if (!GetTestDevice().starts_with("cuda")) return MatchesReference(graph, tolerance);
  Runs runs;
  for (const size_t candidate : {0, 1, 2, 3, 4, 5, 7, 10}) {
    runs[fmt::format("candidate {}", candidate)] =
        graph.Run({.isolate_buffers = true, .candidate = candidate});
  }
  for (const size_t candidate : {0, 3, 5}) {
    runs[fmt::format("candidate {} for sm_80", candidate)] =
        graph.Run({.isolate_buffers = true, .candidate = candidate, .capability = 80});
  }
  return CompareWithReference(graph, runs, tolerance);
}

}  // namespace catamount::testing
