// Core groups: thread pools that models share. See docs/cores.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace catamount {

/// A snapshot of a group's state. A task is one run, or one Model::Post or Model::ForEach call.
struct GroupStatus {
  int cores = 0;
  std::vector<int> cpus;            ///< The CPUs that its threads are pinned to; empty if unpinned.
  std::vector<std::string> models;  ///< Model names, in the order in which they were added.
  int64_t waiting = 0;              ///< Tasks that are queued.
  int64_t turns = 0;                ///< Tasks that have started.
  double busy_seconds = 0;          ///< Total task time. Its rate of growth is the utilization.
};

/// A thread pool with a round-robin task queue for its models. It is a shared handle, and lives as
/// long as any copy or model refers to it. All methods are thread-safe.
class CoreGroup {
 public:
  class Impl;
  explicit CoreGroup(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  /// Creates a group without CPU pinning or a lease. The default size is AvailableCores().
  static CoreGroup Unpinned(std::optional<int> cores = {});

  int cores() const;
  /// Does not wait for running tasks.
  GroupStatus Status() const;

  bool operator==(const CoreGroup&) const = default;
  Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<Impl> impl_;
};

/// A group, or an index into CoreGroups().
using GroupChoice = std::variant<int, CoreGroup>;

/// Returns the number of CPUs in this process's affinity mask, limited by its cgroup quota.
int AvailableCores();

/// Parses sizes such as "1,2,1" or "[1, 2, 1]". Blank text gives no sizes. Throws InputError.
std::vector<int> ParseGroupSizes(std::string_view text);

/// Creates one group per size, pinned to leased cores. They replace this process's groups, and
/// override the environment. Throws InputError if the old groups still have models, or if too few
/// cores are free, in which case the process is left without groups.
std::vector<CoreGroup> SetCoreGroups(std::span<const int> sizes);

/// Returns this process's groups, if any. Without SetCoreGroups, the first call creates those in
/// CATAMOUNT_CORE_GROUPS or, if that is unset, NEURONCORE_GROUP_SIZES.
std::vector<CoreGroup> CoreGroups();

/// A logical CPU. `cpu` is the kernel's number; the other indices are machine-wide, from 0.
struct CpuInfo {
  int cpu = 0;
  int core = 0;   ///< Shared by SMT siblings.
  int cache = 0;  ///< Its L3.
  int node = 0;   ///< Its NUMA node.
  int package = 0;
  bool allowed = true;  ///< Whether this process may run on it.
};

/// A process that leases cores. `pid` and `user` come from the kernel; the rest is self-reported.
struct CoreHolder {
  struct Group {
    std::vector<int> cpus;
    std::vector<std::string> models;
  };

  std::optional<int> pid;  ///< Unset if it is in another PID namespace, or has no holder record.
  std::string user;        ///< Empty if it has no holder record.
  std::string program;
  std::vector<Group> groups;
};

/// The machine's CPU topology and current leases.
struct CoreSurvey {
  std::vector<CpuInfo> cpus;
  std::optional<int> quota;  ///< The cgroup's CPU quota, in cores.
  bool pins = true;          ///< False if a quota prevents pinning.
  std::string lease_folder;
  std::vector<CoreHolder> holders;
};

/// Takes no lease and creates no groups.
CoreSurvey SurveyCores();

/// Such as "python (process 4242 of ada)".
std::string ToString(const CoreHolder& holder);
/// Such as "0-3,8".
std::string CpuRanges(std::span<const int> cpus);

}  // namespace catamount
