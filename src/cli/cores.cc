#include "catamount/cores.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/cpu_load.h"
#include "cli/print.h"
#include "cli/subcommands.h"

namespace catamount::cli {
namespace {

template <class Predicate>
std::vector<int> FilterCpus(const CoreSurvey& inventory, const Predicate& condition) {
  std::vector<int> cpus;
  for (const CpuInfo& info : inventory.cpus) {
    if (condition(info)) cpus.push_back(info.cpu);
  }
  std::ranges::sort(cpus);
  return cpus;
}

std::vector<int> ListFreeCpus(const CoreSurvey& inventory) {
  std::set<int> held;
  for (const CoreHolder& holder : inventory.holders) {
    for (const auto& group : holder.groups) held.insert(group.cpus.begin(), group.cpus.end());
  }
  return FilterCpus(inventory,
                    [&](const CpuInfo& info) { return info.allowed && !held.contains(info.cpu); });
}

Json ToJson(const CoreSurvey& inventory, const CpuLoad& load) {
  Json cpus = Json::array();
  for (const CpuInfo& info : inventory.cpus) {
    cpus.push_back({{"cpu", info.cpu},
                    {"core", info.core},
                    {"cache", info.cache},
                    {"node", info.node},
                    {"package", info.package},
                    {"allowed", info.allowed},
                    {"load", load.GetMean({info.cpu})}});
  }
  Json holders = Json::array();
  for (const CoreHolder& holder : inventory.holders) {
    Json groups = Json::array();
    for (const auto& [held, models] : holder.groups) {
      groups.push_back({{"cpus", held}, {"models", models}, {"load", load.GetMean(held)}});
    }
    holders.push_back({{"pid", holder.pid ? Json(*holder.pid) : Json()},
                       {"user", holder.user},
                       {"program", holder.program},
                       {"groups", groups}});
  }
  return {{"cpus", cpus},
          {"quota", inventory.quota ? Json(*inventory.quota) : Json()},
          {"pins", inventory.pins},
          {"lease_folder", inventory.lease_folder},
          {"free", ListFreeCpus(inventory)},
          {"holders", holders}};
}

void PrintTopology(const CoreSurvey& inventory, const CpuLoad& load) {
  const auto get_domain = [](const CpuInfo& info) {
    return std::tuple(info.package, info.node, info.cache);
  };
  std::map<std::tuple<int, int, int>, std::set<int>> domains;
  for (const CpuInfo& info : inventory.cpus) domains[get_domain(info)].insert(info.core);
  Table rows = {{"package", "node", "L3", "cores", "CPUs", "load"}};
  for (const auto& entry : domains) {
    const auto [package, node, cache] = entry.first;
    const std::vector<int> cpus =
        FilterCpus(inventory, [&](const CpuInfo& info) { return get_domain(info) == entry.first; });
    rows.push_back({std::to_string(package), std::to_string(node), std::to_string(cache),
                    std::to_string(entry.second.size()), CpuRanges(cpus),
                    FormatPercent(load.GetMean(cpus), 0)});
  }
  PrintTable(rows, ">>>><>");
}

void PrintLimits(const CoreSurvey& inventory) {
  const std::vector<int> free = ListFreeCpus(inventory);
  Table rows = {{"allowed", CpuRanges(FilterCpus(inventory, std::mem_fn(&CpuInfo::allowed)))},
                {"free", free.empty() ? "none" : CpuRanges(free)},
                {"leases", inventory.lease_folder}};
  if (inventory.quota) {
    rows.push_back({"quota", fmt::format("{} cores{}", *inventory.quota,
                                         inventory.pins ? "" : ", so groups are not pinned")});
  }
  PrintTable(rows, "<<");
}

void PrintHolders(const CoreSurvey& inventory, const CpuLoad& load) {
  Table rows = {{"CPUs", "load", "holder", "models"}};
  for (const CoreHolder& holder : inventory.holders) {
    for (const auto& [cpus, models] : holder.groups) {
      rows.push_back({CpuRanges(cpus), FormatPercent(load.GetMean(cpus), 0), ToString(holder),
                      fmt::to_string(fmt::join(models, ", "))});
    }
  }
  PrintTable(rows, "<><<");
}

}  // namespace

void Execute(const CoresSubcommand& args) {
  const CpuLoad load;
  const CoreSurvey inventory = SurveyCores();
  if (args.json) return PrintJson(ToJson(inventory, load));
  PrintTopology(inventory, load);
  PrintLine("");
  PrintLimits(inventory);
  if (inventory.holders.empty()) return;
  PrintLine("");
  PrintHolders(inventory, load);
}

}  // namespace catamount::cli
