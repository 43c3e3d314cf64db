#pragma once

#include <functional>
#include <string_view>

#include "backends/cpu/microkernel.h"
#include "backends/cpu/step.h"
#include "backends/fusion.h"
#include "backends/layers.h"
#include "backends/view_planner.h"
#include "backends/weight_store.h"
#include "graph/rounding_analysis.h"

namespace catamount::cpu {

/// MakePlan uses the defaults. No cost model selects the two optional transformations yet.
struct LoweringOptions {
  std::span<const GemmMicrokernel> microkernels = GetGemmMicrokernels();
  /// Stores the input of a 3x3 depthwise convolution as fp16, where half precision permits it.
  bool store_float16 = false;
  /// Applies the elementwise nodes before a 1x1 float GEMM to each block of its LHS.
  bool fuse_prologues = false;
};

/// Builds a Schedule: tracks the view of each value, packs weights, and collects the steps.
class Planner final : public ViewPlanner {
 public:
  Planner(const Graph& graph, const Target& target, std::span<const GemmMicrokernel> microkernels,
          const StoragePolicy& storage_policy, WeightStore& weights);

  const MicrokernelSelector& microkernels() const { return microkernels_; }
  Isa isa() const { return isa_; }
  int lanes() const { return GetVectorShape(isa_).lanes; }

  /// Returns the number of f32 vectors that `value` fills.
  double CountVectors(Value value) const {
    return static_cast<double>(ComputeProduct(value.dims()).number()) / lanes();
  }

  /// Whether `value` must be rounded exactly as the graph specifies, with no fused multiply-add,
  /// reciprocal or fast algorithm.
  bool IsRoundingSensitive(Value value) const { return rounding_.IsSensitive(value); }

  /// Returns `value` as a matrix whose columns are its last axis. Emits a copy if necessary.
  Matrix GetMatrix(Value value);
  /// Allocates `value` such that it is a matrix whose columns are the axes from `column_axis` on.
  View AllocateMatrix(Value value, int column_axis);

  /// Returns an f32 constant of rank `rank` with one element.
  View AddScalar(float value, int rank);
  /// Returns a constant of at least `count` f32 zeros.
  BufferId AddZeros(int64_t count);

  /// Returns a constant of `word_count` 32-bit words, which `pack` derives from the constants
  /// `sources` unless the weight store has it. `layout` must name all else that it depends on.
  BufferId Pack(std::string_view layout, std::span<const Value> sources, int64_t word_count,
                const std::function<void(float*)>& pack);

  /// Returns the statistic that `compute` derives from the constants `sources`. The weight store
  /// caches it under `name`, so that planning from an artifact need not read them.
  int32_t GetStatistic(std::string_view name, std::span<const Value> sources,
                       const std::function<int32_t()>& compute);

  void Emit(std::unique_ptr<Step> step);

  /// Emits the copies into the graph's outputs, and returns the schedule.
  Schedule Finish() &&;

 private:
  View AddConstant(std::shared_ptr<const Blob> data, const Shape& shape, StorageType storage);
  View AddGraphConstant(Value value) override;
  /// Defined in steps/copy.cc. The views have one storage type, and `destination` no zero stride.
  void EmitCopy(const View& source, const View& destination) override;

  RoundingAnalysis rounding_;
  Isa isa_;
  MicrokernelSelector microkernels_;
  WeightStore& weights_;
  Schedule schedule_;
};

}  // namespace catamount::cpu
