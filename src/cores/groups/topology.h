#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "catamount/cores.h"

namespace catamount {

/// Returns the size of one L2 cache, or 0 if it is unknown. Only the first call queries hwloc.
int64_t GetL2CacheBytes();

/// Returns every logical CPU, in topology order. A non-empty `synthetic` describes a machine in
/// hwloc's notation instead, such as "pack:2 l3:1 core:8 pu:2", in which all CPUs are allowed.
std::vector<CpuInfo> ReadTopology(const std::string& synthetic = "");

/// Whether to pin core groups. Under a CPU `quota`, only if a cpuset reserves the CPUs. Otherwise
/// they are shared with other containers, which would all pin to the same ones.
bool ShouldPin(std::span<const CpuInfo> cpus, std::optional<int> quota);

}  // namespace catamount
