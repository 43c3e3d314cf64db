#include "base/cgroup.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace catamount {

std::vector<std::filesystem::path> ListCgroupDirectories(const std::filesystem::path& root) {
  std::vector<std::filesystem::path> directories;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, path)) {
    // A container may see the host's path while its own group is mounted at the top.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      directories.push_back(root / "sys/fs/cgroup" / controllers / group);
      if (group.empty()) break;
    }
  }
  return directories;
}

uint64_t GetMemoryLimit(const std::filesystem::path& root) {
  uint64_t limit = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const std::filesystem::path& directory : ListCgroupDirectories(root)) {
    // Above memory.high the kernel throttles the group. An unlimited one holds the word "max".
    for (const char* name : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
      if (uint64_t bytes = 0; std::ifstream(directory / name) >> bytes) {
        limit = std::min(limit, bytes);
      }
    }
  }
  return limit;
}

}  // namespace catamount
