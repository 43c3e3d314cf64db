// This process's core groups, and the selection of one for a new model.
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/check.h"
#include "cores/affinity.h"
#include "cores/groups/group.h"
#include "cores/groups/topology.h"

namespace catamount {
namespace {

struct ProcessGroups {
  PerProcess<std::mutex> mutex;
  std::optional<std::vector<CoreGroup>> groups;  ///< Writes also hold BlockForks.
  std::atomic<size_t> next = 0;

  void Set(std::vector<CoreGroup> new_groups) {
    std::optional<std::vector<CoreGroup>> swapped = std::move(new_groups);
    const auto lock = BlockForks();
    groups.swap(swapped);
    next = 0;
  }
};

/// Never destroyed, so that exit does not join any thread.
ProcessGroups& GetProcessGroups() {
  static auto* const process = new ProcessGroups;
  return *process;
}

std::vector<CoreGroup> MakeGroups(std::span<const int> sizes) {
  std::vector<CoreGroup> groups;
  if (sizes.empty()) return groups;
  const std::vector<CpuInfo> cpus = ReadTopology();
  if (ShouldPin(cpus, ReadCpuQuota())) {
    const auto lease = std::make_shared<Lease>(GetLeaseDirectory(), cpus, sizes);
    for (size_t index = 0; index < sizes.size(); ++index) {
      groups.emplace_back(std::make_shared<CoreGroup::Impl>(lease, index));
    }
    return groups;
  }
  const int64_t total = std::reduce(sizes.begin(), sizes.end(), int64_t{0});
  Check<InputError>(total <= AvailableCores(),
                    "the core groups need {} cores, but this process's CPU quota and affinity "
                    "allow {}",
                    total, AvailableCores());
  for (const int size : sizes) groups.push_back(CoreGroup::Unpinned(size));
  return groups;
}

std::vector<CoreGroup> MakeGroupsFromEnvironment() {
  for (const char* variable : {"CATAMOUNT_CORE_GROUPS", "NEURONCORE_GROUP_SIZES"}) {
    if (const char* text = std::getenv(variable)) {
      return WithErrorContext(variable, [text] { return MakeGroups(ParseGroupSizes(text)); });
    }
  }
  return {};
}

CoreGroup FindGroup(std::optional<int> cores, const std::optional<GroupChoice>& group) {
  Check<InputError>(!cores || !group, "a model takes either cores or a group, but not both");
  if (cores) return CoreGroup::Unpinned(cores);
  if (group && std::holds_alternative<CoreGroup>(*group)) return std::get<CoreGroup>(*group);

  const std::vector<CoreGroup> groups = CoreGroups();
  if (!group) {
    return groups.empty() ? CoreGroup::Unpinned()
                          : groups[GetProcessGroups().next++ % groups.size()];
  }
  const int index = std::get<int>(*group);
  Check<InputError>(
      !groups.empty(),
      "there is no group {}: this process has no core groups; create some, for example with "
      "CATAMOUNT_CORE_GROUPS=1,1",
      index);
  Check<InputError>(index >= 0 && index < std::ssize(groups),
                    "there is no group {}: this process has the groups 0 to {}", index,
                    groups.size() - 1);
  return groups[index];
}

}  // namespace

std::vector<CoreGroup> SetCoreGroups(std::span<const int> sizes) {
  for (const int size : sizes) {
    Check<InputError>(size >= 1 && size <= ThreadPool::kMaxSize,
                      "a core group has from 1 to {} cores, not {}", ThreadPool::kMaxSize, size);
  }
  ProcessGroups& process = GetProcessGroups();
  const std::scoped_lock lock(*process.mutex);
  const std::vector<CoreGroup> old = process.groups.value_or(std::vector<CoreGroup>());
  for (const CoreGroup& group : old) {
    if (const auto models = group.Status().models; !models.empty()) {
      Fail<InputError>("the core groups cannot change while they hold models; unload '{}' first",
                       models[0]);
    }
  }
  // The new groups may need the old ones' cores.
  for (const CoreGroup& group : old) group.impl().Close();
  process.Set({});
  process.Set(MakeGroups(sizes));
  return *process.groups;
}

std::vector<CoreGroup> CoreGroups() {
  ProcessGroups& process = GetProcessGroups();
  const std::scoped_lock lock(*process.mutex);
  if (!process.groups) process.Set(MakeGroupsFromEnvironment());
  return *process.groups;
}

CoreGroup ChooseGroup(std::optional<int> cores, const std::optional<GroupChoice>& group) {
  CoreGroup chosen = FindGroup(cores, group);
  chosen.impl().CheckOpen();
  return chosen;
}

CoreSurvey SurveyCores() {
  CoreSurvey inventory = {
      .cpus = ReadTopology(), .quota = ReadCpuQuota(), .lease_folder = GetLeaseDirectory()};
  inventory.pins = ShouldPin(inventory.cpus, inventory.quota);
  inventory.holders = FindHolders(inventory.lease_folder, inventory.cpus);
  return inventory;
}

}  // namespace catamount
