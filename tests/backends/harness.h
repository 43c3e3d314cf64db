// Compares small graphs with the reference interpreter: on every CPU target that this machine can
// run, or else on the device that CATAMOUNT_TEST_DEVICE names, such as "opencl".
#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/cpu/planner.h"
#include "backends/gpu/backend.h"
#include "graph/builder.h"

namespace catamount::testing {

/// Builds a graph whose inputs and weights are seeded random numbers.
class TestGraph {
 public:
  explicit TestGraph(uint64_t seed = 0) : seed_(seed << 20) {}
  TestGraph(const TestGraph&) = delete;
  TestGraph& operator=(const TestGraph&) = delete;

  Builder* operator->() { return &builder_; }
  const Graph& graph() const { return graph_; }
  const std::vector<Tensor>& inputs() const { return inputs_; }

  Value Input(const Shape& shape);
  Value Input(const Tensor& value);
  Value RandomConstant(const Shape& shape, float deviation = 1);
  void Output(Value value);

  /// These add layers whose random weights preserve the variance of their input.
  Value Conv(Value x, int64_t outputs, const op::Window& window, int64_t groups = 1);
  Value Dense(Value x, int64_t outputs);
  void set_precision(op::Precision precision) { precision_ = precision; }

  /// Runs on `target`, which must be available. Appends each step's kernel label to `labels`.
  std::vector<Tensor> Run(std::string_view target, int core_count,
                          std::vector<std::string>* labels = nullptr) const;

  /// Runs on the device under test.
  std::vector<Tensor> Run(const gpu::DebugOptions& options,
                          std::vector<std::string>* labels = nullptr) const;

  /// Runs on a CPU target with `options`. With a `tile_count`, every step that can be is put in a
  /// tile loop, regardless of cost.
  std::vector<Tensor> RunOnCpu(const cpu::Target& target, const cpu::LoweringOptions& options,
                               int core_count = 1, int64_t tile_count = 0,
                               std::vector<std::string>* labels = nullptr) const;

  /// Returns the kernel labels of the plan for this machine.
  std::vector<std::string> GetKernelLabels() const;

 private:
  std::vector<Tensor> Run(const Plan& plan, int core_count, std::vector<std::string>* labels) const;

  Graph graph_;
  Builder builder_{graph_};
  std::vector<Tensor> inputs_;
  uint64_t seed_;
  op::Precision precision_ = op::Precision::kFloat32;
};

/// Returns a window with the same geometry on both axes.
op::Window SquareWindow(int64_t size, int64_t stride = 1, int64_t padding = 0,
                        int64_t dilation = 1);

/// Returns CATAMOUNT_TEST_DEVICE, or an empty string.
std::string GetTestDevice();

/// Returns that device, or else one available CPU target for each packing.
std::vector<std::string> GetLocalTargets();

/// Float32 rounds at 6e-8. Sums of thousands of terms, and Winograd's transforms, lose two digits.
inline constexpr double kTolerance = 1e-5;

/// The relative RMS error of rounding both operands to bfloat16.
inline constexpr double kBfloat16Error = 2.3e-3;
/// A rounding to fp16 costs a relative RMS error of 2e-4. This allows 16 independent ones.
inline constexpr double kFloat16Error = 8e-4;

/// Returns the error that a half layer may have: fp16's on a GPU, and bfloat16's on a CPU.
double GetHalfTolerance();

template <class T>
Tensor MakeFilledTensor(const Shape& shape, T value) {
  Tensor tensor(DTypeOf<T>(), shape);
  std::ranges::fill(tensor.values<T>(), value);
  return tensor;
}

/// Expects that the plan for the CPU `target` has a kernel label that contains `substring` or, if
/// `is_expected` is false, has none. The target need not be available.
void ExpectKernel(const TestGraph& g, std::string_view target, const std::string& substring,
                  bool is_expected = true);

/// Whether every local target agrees with the reference interpreter: on one core and on three, with
/// and without forced tile loops.
::testing::AssertionResult MatchesReference(const TestGraph& graph, double tolerance = kTolerance);

/// The same, and on a CUDA device also for each autotuning candidate, and for the sm_80 kernels.
::testing::AssertionResult EveryVariantMatchesReference(const TestGraph& graph,
                                                        double tolerance = kTolerance);

}  // namespace catamount::testing
