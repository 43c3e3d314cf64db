#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backends/backend.h"

namespace catamount::gpu {

/// Overrides that let tests cover code which the device at hand would not select.
struct DebugOptions {
  /// Allocates each temporary separately, so that a memory checker detects out-of-bounds accesses.
  bool isolate_buffers = false;
  /// Selects each step's candidate with this index, modulo their count, instead of the fastest.
  /// Library calls are numbered after the kernels.
  std::optional<size_t> candidate;
  /// Generates kernels for this CUDA compute capability, which is lower than the device's.
  std::optional<int> capability;
  /// Makes the partitioner keep even the smallest segments on the device.
  bool ignore_transfer_cost = false;
};

/// Whether `target` is "gpu", "cuda[:N]" or "opencl[:N]".
bool IsTarget(std::string_view target);

/// The back end opens its device only when a plan first runs, or in IsAvailable.
std::shared_ptr<const Backend> MakeBackend(std::string_view target, std::vector<std::string> on_cpu,
                                           const DebugOptions& options = {});

}  // namespace catamount::gpu
