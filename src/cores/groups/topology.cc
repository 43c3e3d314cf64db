#include "cores/groups/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "base/check.h"
#include "cores/affinity.h"

namespace catamount {
namespace {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)>;

/// Returns null if hwloc fails.
Topology LoadTopology(const std::string& synthetic) {
  hwloc_topology_t handle = nullptr;
  const bool is_initialized = hwloc_topology_init(&handle) == 0;
  Topology topology(is_initialized ? handle : nullptr, hwloc_topology_destroy);
  if (!is_initialized) return topology;
  hwloc_topology_set_flags(
      handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  const bool is_valid =
      synthetic.empty() || hwloc_topology_set_synthetic(handle, synthetic.c_str()) == 0;
  if (!is_valid || hwloc_topology_load(handle) != 0) topology.reset();
  return topology;
}

/// Returns the logical index of the first object of `type` whose cpuset covers `cpu`. It does not
/// walk the ancestors, because NUMA nodes are not among them.
int FindCoveringIndex(hwloc_topology_t topology, hwloc_obj_type_t type, hwloc_obj_t cpu,
                      int default_index) {
  const hwloc_obj* object =
      hwloc_get_next_obj_covering_cpuset_by_type(topology, cpu->cpuset, type, nullptr);
  return object == nullptr ? default_index : static_cast<int>(object->logical_index);
}

}  // namespace

int64_t GetL2CacheBytes() {
  static const int64_t kBytes = [] {
    const Topology topology = LoadTopology("");
    const hwloc_obj* cache =
        topology ? hwloc_get_obj_by_type(topology.get(), HWLOC_OBJ_L2CACHE, 0) : nullptr;
    return cache == nullptr ? 0 : static_cast<int64_t>(cache->attr->cache.size);
  }();
  return kBytes;
}

std::vector<CpuInfo> ReadTopology(const std::string& synthetic) {
  const Topology owner = LoadTopology(synthetic);
  Check<Error>(owner != nullptr, "hwloc cannot read the CPU topology");
  hwloc_topology_t topology = owner.get();

  const std::vector<int> allowed = GetAllowedCpus();
  std::vector<CpuInfo> cpus;
  hwloc_obj_t unit = nullptr;
  while ((unit = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, unit)) != nullptr) {
    CpuInfo& info = cpus.emplace_back();
    info.cpu = static_cast<int>(unit->os_index);
    info.package = FindCoveringIndex(topology, HWLOC_OBJ_PACKAGE, unit, 0);
    info.node = FindCoveringIndex(topology, HWLOC_OBJ_NUMANODE, unit, 0);
    info.cache = FindCoveringIndex(topology, HWLOC_OBJ_L3CACHE, unit, info.package);
    info.core = FindCoveringIndex(topology, HWLOC_OBJ_CORE, unit, info.cpu);
    info.allowed = !synthetic.empty() || std::ranges::binary_search(allowed, info.cpu);
  }
  return cpus;
}

bool ShouldPin(std::span<const CpuInfo> cpus, std::optional<int> quota) {
  const auto allowed = std::ranges::count(cpus, true, &CpuInfo::allowed);
  return !quota || (allowed < std::ssize(cpus) && allowed <= *quota);
}

}  // namespace catamount
