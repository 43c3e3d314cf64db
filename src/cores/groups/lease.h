// Allocation of CPUs among processes, without a daemon.
//
// A CPU is leased while a process holds a read lock at that CPU's offset in the lease directory
// itself. There is no file to delete or replace, only the holder can unlock it, and the kernel does
// so when the holder exits. Read locks are shared, so a process locks first, then checks for other
// locks, and backs off if it finds one. Of two racing processes, at least one sees the other.
#pragma once

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "catamount/cores.h"
#include "cores/groups/record.h"

namespace catamount {

/// CATAMOUNT_LEASE_DIR, or /dev/shm.
std::filesystem::path GetLeaseDirectory();

/// Returns the holders of any of `cpus`, including this process.
std::vector<CoreHolder> FindHolders(const std::filesystem::path& directory,
                                    std::span<const CpuInfo> cpus);

/// Exclusive CPUs for a set of groups, among the leases in one directory. Thread-safe. A forked
/// child does not inherit the lease, and must leak the object.
class Lease {
 public:
  /// Leases all groups or none. Throws an InputError that names the holders if too few CPUs are
  /// free, and FileError if the directory cannot be used.
  Lease(const std::filesystem::path& directory, std::span<const CpuInfo> cpus,
        std::span<const int> sizes);

  const std::vector<int>& cpus(size_t group) const { return groups_[group].cpus; }

  /// Publishes the model names of `group` to other processes.
  void PublishModels(size_t group, std::vector<std::string> models);

 private:
  /// The directory's file descriptor, which owns the locks. It is closed in a forked child.
  class Locks {
   public:
    explicit Locks(const std::filesystem::path& directory);
    Locks(const Locks&) = delete;
    Locks& operator=(const Locks&) = delete;
    ~Locks();

    int get() const { return descriptor_; }
    void Release() const;

   private:
    int descriptor_ = -1;
  };

  bool TryClaim(const std::filesystem::path& directory);

  int64_t token_;
  Locks locks_;
  HolderRecord record_;
  std::mutex mutex_;
  std::vector<CoreHolder::Group> groups_;
};

}  // namespace catamount
