#include "cores/affinity.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <system_error>
#include <vector>

#include "base/cgroup.h"
#include "base/check.h"
#include "base/integer.h"
#include "catamount/cores.h"
#include "cores/thread_pool.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

/// Holds 8,192 CPUs, the maximum that Linux supports.
using CpuMask = std::array<cpu_set_t, 8>;

/// Reads one cgroup's quota in cores, from the cgroup v2 file or the two v1 files.
std::optional<int> ReadCgroupQuota(const fs::path& cgroup) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::min<int64_t>(CeilDiv(quota, period), ThreadPool::kMaxSize));
}

}  // namespace

std::optional<int> ReadCpuQuota(const fs::path& root) {
  std::optional<int> min_quota;
  for (const fs::path& directory : ListCgroupDirectories(root)) {
    if (const auto quota = ReadCgroupQuota(directory))
      min_quota = std::min(*quota, min_quota.value_or(*quota));
  }
  return min_quota;
}

std::vector<int> GetAllowedCpus() {
  CpuMask mask = {};
  sched_getaffinity(getpid(), sizeof(mask), mask.data());
  std::vector<int> cpus;
  for (int cpu = 0; cpu < std::ssize(mask) * CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof(mask), mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

void PinThread(std::thread& thread, int cpu) {
  CpuMask mask = {};
  CPU_SET_S(cpu, sizeof(mask), mask.data());
  const int error = pthread_setaffinity_np(thread.native_handle(), sizeof(mask), mask.data());
  Check<Error>(error == 0, "cannot pin a thread to CPU {}: {}", cpu,
               std::generic_category().message(error));
}

int AvailableCores() {
  const auto allowed = static_cast<int>(GetAllowedCpus().size());
  return std::clamp(allowed, 1, ReadCpuQuota().value_or(ThreadPool::kMaxSize));
}

}  // namespace catamount
