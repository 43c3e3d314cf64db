#pragma once

#include <cstdint>
#include <string>

namespace catamount {

/// The time of one step of a plan. A step may cover several fused layers.
struct StepTime {
  std::string layer;
  std::string kernel;
  int64_t multiply_adds = 0;
  double seconds = 0;  ///< The median over the runs.
  /// The roofline time of the selected kernel on this machine: the larger of its compute time at
  /// peak throughput and its memory transfer time. 0 if unknown.
  double floor_seconds = 0;
  bool memory_bound = false;  ///< Whether the memory transfer time is the larger one.
};

}  // namespace catamount
