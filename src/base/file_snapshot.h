// The immutable contents of a large file, shared through the page cache where that is safe.
//
// A file is mapped only under a read lease (F_SETLEASE). The kernel then blocks any process that
// opens it for writing or truncates it, and signals a watcher thread. That thread copies the file,
// moves the copy to the mapping's address with mremap, and releases the lease. Readers of the
// mapping see the same bytes throughout.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>

#include "base/file.h"

namespace catamount {

class FileSnapshot : public std::enable_shared_from_this<FileSnapshot> {
 public:
  /// Returns this process's existing snapshot of `file`, or else a new leased mapping. Returns null
  /// if there can be no lease: the file belongs to another user, is open for writing or is on a
  /// network file system, or leases already hold an eighth of the process's descriptors.
  static std::shared_ptr<FileSnapshot> FindOrMap(const InputFile& file);
  /// Wraps a private copy of `file`. FindOrMap returns it later only if `is_reusable`.
  static std::shared_ptr<FileSnapshot> FromCopy(const InputFile& file,
                                                std::shared_ptr<const void> contents,
                                                bool is_reusable);

  /// Use the factory functions.
  FileSnapshot(const InputFile& file, std::shared_ptr<const void> contents);
  FileSnapshot(const FileSnapshot&) = delete;
  FileSnapshot& operator=(const FileSnapshot&) = delete;
  ~FileSnapshot();

  const void* data() const { return contents_.get(); }

  /// Throws FileError if the file was modified before the mapping was replaced by a copy.
  void CheckIntact();

 private:
  friend class SnapshotRegistry;

  /// Whether `descriptor` refers to the same file, with no change since the snapshot was taken.
  bool MatchesFile(int descriptor) const;
  bool IsLeaseBroken() const;
  /// Replaces the mapping by a private copy and releases the lease. The registry must be locked.
  void ReplaceWithCopy();

  std::filesystem::path path_;
  FileVersion version_;
  /// `cp -p` can give other contents the same FileVersion.
  std::chrono::nanoseconds change_time_;
  std::shared_ptr<const void> contents_;
  bool is_reusable_ = true;
  /// -1 for a private copy. It changes only while the registry is locked.
  std::atomic<int> lease_descriptor_ = -1;
  /// During a fork, the lease that the child takes over.
  int child_lease_descriptor_ = -1;
  std::atomic<bool> is_lost_ = false;
};

}  // namespace catamount
