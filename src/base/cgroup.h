// The resource limits of this process's control groups. `root` stands for "/".
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace catamount {

/// Returns the directories of this process's control groups and all their ancestors, for versions 1
/// and 2. Some may not exist.
std::vector<std::filesystem::path> ListCgroupDirectories(const std::filesystem::path& root = "/");

/// Returns the smallest memory limit among those groups, in bytes, and at most the physical memory.
uint64_t GetMemoryLimit(const std::filesystem::path& root = "/");

}  // namespace catamount
