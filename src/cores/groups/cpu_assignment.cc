#include "cores/groups/cpu_assignment.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <map>
#include <numeric>

#include "base/integer.h"

namespace catamount {
namespace {

using Cpus = std::vector<CpuInfo>;

/// The CPUs of a topology domain at depth d share the first d of these keys.
constexpr std::array kDomainKeys = {&CpuInfo::package, &CpuInfo::node, &CpuInfo::cache};

/// Returns the domains at `depth`, smallest first, and otherwise in topology order.
std::vector<Cpus> GetDomains(const Cpus& cpus, size_t depth) {
  std::map<std::vector<int>, Cpus> by_key;
  for (const CpuInfo& cpu : cpus) {
    std::vector<int> key(depth);
    for (size_t i = 0; i < depth; ++i) key[i] = cpu.*kDomainKeys[i];
    by_key[key].push_back(cpu);
  }
  std::vector<Cpus> domains;
  domains.reserve(by_key.size());
  for (auto& [key, domain] : by_key) domains.push_back(std::move(domain));
  std::ranges::stable_sort(domains, {}, &Cpus::size);
  return domains;
}

/// Selects `count` of `candidates`, spanning as few domains as possible. There must be enough.
Cpus SelectCompactCpus(const Cpus& candidates, size_t count) {
  if (count == 0) return {};
  for (size_t depth = kDomainKeys.size();; --depth) {
    for (Cpus& domain : GetDomains(candidates, depth)) {
      if (domain.size() < count) continue;
      if (depth == kDomainKeys.size()) return Cpus(domain.begin(), domain.begin() + count);
      Cpus chosen = std::ranges::max(GetDomains(domain, depth + 1), {}, &Cpus::size);
      std::erase_if(domain, [&](const CpuInfo& cpu) {
        return std::ranges::count(chosen, cpu.cpu, &CpuInfo::cpu) > 0;
      });
      std::ranges::copy(SelectCompactCpus(domain, count - chosen.size()),
                        std::back_inserter(chosen));
      return chosen;
    }
  }
}

Cpus GetFreeCpus(std::span<const CpuInfo> cpus, const std::set<int>& taken) {
  Cpus free;
  std::ranges::copy_if(cpus, std::back_inserter(free),
                       [&](const CpuInfo& cpu) { return cpu.allowed && !taken.contains(cpu.cpu); });
  return free;
}

/// Returns one CPU of each core that has no taken SMT sibling.
Cpus GetIdleCores(std::span<const CpuInfo> cpus, const std::set<int>& taken) {
  std::set<int> seen;
  for (const CpuInfo& cpu : cpus) {
    if (taken.contains(cpu.cpu)) seen.insert(cpu.core);
  }
  Cpus idle;
  for (const CpuInfo& cpu : cpus) {
    if (cpu.allowed && seen.insert(cpu.core).second) idle.push_back(cpu);
  }
  return idle;
}

/// Takes `size` CPUs for one group. `remaining` counts its threads and those of later groups.
std::vector<int> AssignGroupCpus(std::span<const CpuInfo> cpus, std::set<int>& taken, int64_t size,
                                 int64_t remaining) {
  std::vector<int> group;
  const auto take = [&](const CpuInfo& cpu) {
    group.push_back(cpu.cpu);
    taken.insert(cpu.cpu);
  };
  const Cpus idle = GetIdleCores(cpus, taken);
  const Cpus cores =
      SelectCompactCpus(idle, std::min(size, CeilDiv(size * std::ssize(idle), remaining)));
  std::ranges::for_each(cores, take);
  for (const CpuInfo& cpu : GetFreeCpus(cpus, taken)) {
    const bool is_sibling = std::ranges::count(cores, cpu.core, &CpuInfo::core) > 0;
    if (is_sibling && std::ssize(group) < size) take(cpu);
  }
  std::ranges::for_each(SelectCompactCpus(GetFreeCpus(cpus, taken), size - group.size()), take);
  std::ranges::sort(group);
  return group;
}

}  // namespace

std::optional<GroupCpus> AssignCpus(std::span<const CpuInfo> cpus, std::set<int> taken,
                                    std::span<const int> sizes) {
  int64_t remaining = std::reduce(sizes.begin(), sizes.end(), int64_t{0});
  if (remaining > std::ssize(GetFreeCpus(cpus, taken))) return std::nullopt;

  // The largest groups are assigned first, as they are the hardest to fit.
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });
  GroupCpus groups(sizes.size());
  for (const size_t index : order) {
    groups[index] = AssignGroupCpus(cpus, taken, sizes[index], remaining);
    remaining -= sizes[index];
  }
  return groups;
}

}  // namespace catamount
