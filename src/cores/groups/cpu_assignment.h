#pragma once

#include <optional>
#include <set>
#include <span>
#include <vector>

#include "catamount/cores.h"

namespace catamount {

/// The CPUs of each group, ascending.
using GroupCpus = std::vector<std::vector<int>>;

/// Assigns disjoint CPUs to groups of `sizes`, from those that are allowed and not `taken`. Returns
/// nullopt if there are too few.
///
/// Each thread gets an idle core if there are enough. Otherwise the groups divide the idle cores in
/// proportion to their sizes, and use their own cores' SMT siblings. A group goes to the fullest L3
/// that fits it, else the fullest such NUMA node or package, and spans as few as possible.
std::optional<GroupCpus> AssignCpus(std::span<const CpuInfo> cpus, std::set<int> taken,
                                    std::span<const int> sizes);

}  // namespace catamount
