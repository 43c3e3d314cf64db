#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "backends/gpu/schedule.h"
#include "backends/view_planner.h"

namespace catamount::gpu {

/// Collects the buffers and the steps of a Schedule.
class Planner final : public ViewPlanner {
 public:
  /// With `force_f32`, half layers are computed in f32.
  Planner(const Graph& graph, const DeviceProperties& properties, bool force_f32);

  const DeviceProperties& properties() const { return properties_; }
  const std::optional<View>& overflow_flag() const { return schedule_.overflow_flag; }
  /// Returns the storage type that a float convolution or dense layer multiplies in.
  StorageType GetOperandStorage(const Node& layer) const;

  /// Adds a constant that `load` derives from `sources`, unless the device has it cached. `layout`
  /// must identify everything else that the contents depend on.
  View AddConstant(std::string_view layout, std::span<const Value> sources, const Shape& shape,
                   StorageType storage, std::function<Tensor()> load);
  /// Adds a constant of the graph, converted to `storage`.
  View AddConstant(Value value, StorageType storage);
  View AddConstant(const Tensor& tensor);

  void Emit(Step step);
  /// Records that the steps so far complete `region`.
  void EndRegion(const FusionRegion& region) {
    schedule_.regions.emplace_back(region, schedule_.steps.size());
  }
  Schedule Finish() &&;

 private:
  View AddGraphConstant(Value value) override {
    return AddConstant(value, GetStorageType(value.dtype()));
  }
  void EmitCopy(const View& from, const View& to) override;

  DeviceProperties properties_;
  bool force_f32_;
  Schedule schedule_;
};

}  // namespace catamount::gpu
