// CPU affinity and cgroup quotas.
#pragma once

#include <filesystem>
#include <optional>
#include <thread>
#include <vector>

namespace catamount {

/// Returns the CPUs in the main thread's affinity mask, which is a subset of the cpuset.
std::vector<int> GetAllowedCpus();

/// Sets the affinity of `thread` to `cpu`. Throws Error on failure.
void PinThread(std::thread& thread, int cpu);

/// Returns the smallest CPU quota of this process's cgroup and its ancestors, rounded up to whole
/// cores. Tests pass another `root` directory.
std::optional<int> ReadCpuQuota(const std::filesystem::path& root = "/");

}  // namespace catamount
