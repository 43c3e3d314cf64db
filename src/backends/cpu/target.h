#pragma once

#include <span>
#include <string_view>

#include "backends/cpu/kernels/isa.h"

namespace catamount::cpu {

/// A CPU to compile for: a name for the set of features that its plans may use.
struct Target {
  std::string_view name;
  CpuFeatures features;
};

/// Returns every target: one for each instruction set, and CPUs under their GCC -march names.
std::span<const Target> GetTargets();

/// Returns the fastest target for this machine.
const Target& GetHostTarget();
Isa GetHostIsa();

/// Returns the per-core L2 cache size that cache blocking assumes on this machine.
int64_t GetCacheBytes();

}  // namespace catamount::cpu
