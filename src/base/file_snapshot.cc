#include "base/file_snapshot.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <mutex>
#include <set>
#include <system_error>
#include <thread>
#include <utility>

#include "base/check.h"
#include "base/file_calls.h"

namespace catamount {
namespace {

/// It is sent only to the watcher thread, which blocks it, so no handler of the host program runs.
/// Unlike the default, SIGIO, it does not terminate a process that receives it by accident.
constexpr int kLeaseSignal = SIGURG;

/// Whether every write to the file passes through this kernel. FUSE and network file systems may
/// grant a lease that a remote writer does not break.
bool IsOnLocalFileSystem(int descriptor) {
  constexpr uint32_t kZfsMagic = 0x2fc12fc1;
  constexpr uint32_t kBcachefsMagic = 0xca451a4e;
  constexpr auto kLocalTypes =
      std::to_array<uint32_t>({EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                               F2FS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC, OVERLAYFS_SUPER_MAGIC,
                               SQUASHFS_MAGIC, EROFS_SUPER_MAGIC_V1, kZfsMagic, kBcachefsMagic});
  struct statfs status{};
  return fstatfs(descriptor, &status) == 0 &&
         std::ranges::count(kLocalTypes, static_cast<uint32_t>(status.f_type)) > 0;
}

int64_t GetMaxLeaseCount() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int64_t>(limit.rlim_cur / 8);
}

}  // namespace

/// The snapshots of this process, and the thread that handles their lease breaks.
class SnapshotRegistry {
 public:
  /// It is never destroyed, because the watcher thread runs until the process exits.
  static SnapshotRegistry& GetInstance() {
    static auto* const registry = new SnapshotRegistry;
    return *registry;
  }

  [[nodiscard]] std::unique_lock<std::mutex> Lock() { return std::unique_lock(mutex_); }

  // The remaining methods require the lock.
  void Add(FileSnapshot* snapshot) { snapshots_.insert(snapshot); }
  void Remove(FileSnapshot* snapshot) { snapshots_.erase(snapshot); }

  std::shared_ptr<FileSnapshot> Find(const InputFile& file) const {
    for (FileSnapshot* snapshot : snapshots_) {
      if (snapshot->version_ != file.version() || !snapshot->is_reusable_ ||
          !snapshot->MatchesFile(file.descriptor()) || snapshot->IsLeaseBroken()) {
        continue;
      }
      if (auto shared = snapshot->weak_from_this().lock()) return shared;
    }
    return nullptr;
  }

  bool HasLeaseCapacity() const {
    const auto is_leased = [](const FileSnapshot* entry) { return entry->lease_descriptor_ >= 0; };
    return std::ranges::count_if(snapshots_, is_leased) < GetMaxLeaseCount();
  }

  /// Opens the file of `descriptor` again, with a read lease. Returns -1 on failure. The lease is
  /// on its own open file description: on the mapping's, it would outlive this process in any
  /// child.
  int AcquireLease(int descriptor) {
    FileDescriptor lease(
        open(GetDescriptorPath(descriptor).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    // F_SETLEASE keeps an owner that is already set, so no signal ever goes to the whole process.
    const bool is_leased = lease.get() >= 0 && RouteSignalToWatcher(lease.get()) &&
                           fcntl(lease.get(), F_SETLEASE, F_RDLCK) == 0;
    return is_leased ? lease.Release() : -1;
  }

 private:
  SnapshotRegistry() {
    pthread_atfork([] { GetInstance().PrepareFork(); }, [] { GetInstance().ResumeParent(); },
                   [] { GetInstance().ResumeChild(); });
  }

  bool RouteSignalToWatcher(int descriptor) {
    if (watcher_thread_id_ == 0) StartWatcher();
    const f_owner_ex owner = {F_OWNER_TID, watcher_thread_id_};
    return watcher_thread_id_ != 0 && fcntl(descriptor, F_SETSIG, kLeaseSignal) == 0 &&
           fcntl(descriptor, F_SETOWN_EX, &owner) == 0;
  }

  /// Leaves `watcher_thread_id_` at 0 if the process may create no more threads.
  void StartWatcher() {
    // The thread inherits a full signal mask, so it receives none of the host program's signals.
    sigset_t all_signals;
    sigset_t previous_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    try {
      std::promise<pid_t> started;
      std::future<pid_t> thread_id = started.get_future();
      std::thread([this, started = std::move(started)]() mutable {
        started.set_value(gettid());
        WatchLeases();
      }).detach();
      watcher_thread_id_ = thread_id.get();
    } catch (const std::system_error&) {
      watcher_thread_id_ = 0;
    }
    pthread_sigmask(SIG_SETMASK, &previous_mask, nullptr);
  }

  [[noreturn]] void WatchLeases() {
    pthread_setname_np(pthread_self(), "catamount-lease");
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, kLeaseSignal);
    while (true) {
      {
        // Pending signals coalesce, so each one means that any lease may be breaking.
        const auto lock = Lock();
        for (FileSnapshot* snapshot : snapshots_) {
          if (snapshot->IsLeaseBroken()) snapshot->ReplaceWithCopy();
        }
      }
      sigwaitinfo(&signals, nullptr);
    }
  }

  // A child inherits the mappings but not the watcher, and its parent may release a lease at any
  // time. So the child gets its own leases, which are acquired before the fork to leave no gap.
  void PrepareFork() {
    mutex_.lock();
    for (FileSnapshot* snapshot : snapshots_) {
      if (snapshot->lease_descriptor_ < 0) continue;
      snapshot->child_lease_descriptor_ = AcquireLease(snapshot->lease_descriptor_);
      if (snapshot->child_lease_descriptor_ >= 0 && !snapshot->IsLeaseBroken()) continue;
      CloseChildLease(*snapshot);
      snapshot->ReplaceWithCopy();
    }
  }

  void ResumeParent() {
    for (FileSnapshot* snapshot : snapshots_) CloseChildLease(*snapshot);
    mutex_.unlock();
  }

  void ResumeChild() {
    watcher_thread_id_ = 0;
    for (FileSnapshot* snapshot : snapshots_) {
      if (snapshot->lease_descriptor_ < 0) continue;
      const int lease = std::exchange(snapshot->child_lease_descriptor_, -1);
      close(snapshot->lease_descriptor_.exchange(lease));
      if (!RouteSignalToWatcher(lease)) snapshot->ReplaceWithCopy();
    }
    mutex_.unlock();
  }

  static void CloseChildLease(FileSnapshot& snapshot) {
    const FileDescriptor lease(std::exchange(snapshot.child_lease_descriptor_, -1));
  }

  std::mutex mutex_;
  std::set<FileSnapshot*> snapshots_;
  pid_t watcher_thread_id_ = 0;
};

std::shared_ptr<FileSnapshot> FileSnapshot::FindOrMap(const InputFile& file) {
  SnapshotRegistry& registry = SnapshotRegistry::GetInstance();
  // Declared before `lock`, because its destructor takes that lock.
  std::shared_ptr<FileSnapshot> snapshot;
  const auto lock = registry.Lock();
  snapshot = registry.Find(file);
  if (snapshot != nullptr) return snapshot;
  if (!IsOnLocalFileSystem(file.descriptor()) || !registry.HasLeaseCapacity()) return nullptr;
  FileDescriptor lease(registry.AcquireLease(file.descriptor()));
  if (lease.get() < 0) return nullptr;
  file.CheckUnchanged();

  const size_t size = file.size();
  void* start = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.descriptor(), 0);
  CheckFileCall(start != MAP_FAILED, "map", file.path());
  std::shared_ptr<void> mapping(start, [size](void* address) { munmap(address, size); });
  snapshot = std::make_shared<FileSnapshot>(file, std::move(mapping));
  snapshot->lease_descriptor_ = lease.Release();
  registry.Add(snapshot.get());
  return snapshot;
}

std::shared_ptr<FileSnapshot> FileSnapshot::FromCopy(const InputFile& file,
                                                     std::shared_ptr<const void> contents,
                                                     bool is_reusable) {
  auto snapshot = std::make_shared<FileSnapshot>(file, std::move(contents));
  snapshot->is_reusable_ = is_reusable;
  SnapshotRegistry& registry = SnapshotRegistry::GetInstance();
  const auto lock = registry.Lock();
  registry.Add(snapshot.get());
  return snapshot;
}

FileSnapshot::FileSnapshot(const InputFile& file, std::shared_ptr<const void> contents)
    : path_(file.path()),
      version_(file.version()),
      change_time_(GetChangeTime(file.descriptor())),
      contents_(std::move(contents)) {}

FileSnapshot::~FileSnapshot() {
  SnapshotRegistry& registry = SnapshotRegistry::GetInstance();
  const auto lock = registry.Lock();
  registry.Remove(this);
  if (lease_descriptor_ >= 0) close(lease_descriptor_);
}

void FileSnapshot::CheckIntact() {
  // A process that resumes after a suspension may get here before its watcher thread has run.
  if (IsLeaseBroken()) {
    const auto lock = SnapshotRegistry::GetInstance().Lock();
    if (IsLeaseBroken()) ReplaceWithCopy();
  }
  if (!is_lost_) return;
  Fail<FileError>(
      "{} was overwritten while this process was suspended or out of memory; load it again",
      path_.string());
}

bool FileSnapshot::MatchesFile(int descriptor) const {
  return GetFileVersion(descriptor) == version_ && GetChangeTime(descriptor) == change_time_;
}

bool FileSnapshot::IsLeaseBroken() const {
  const int lease = lease_descriptor_;
  return lease >= 0 && fcntl(lease, F_GETLEASE) != F_RDLCK;
}

void FileSnapshot::ReplaceWithCopy() {
  constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS;
  const int lease = lease_descriptor_;
  const size_t size = version_.size;
  void* const address = const_cast<void*>(data());
  bool is_copied = false;
  void* const copy = mmap(nullptr, size, PROT_READ | PROT_WRITE, kAnonymous, -1, 0);
  if (copy != MAP_FAILED) {
    madvise(copy, size, MADV_HUGEPAGE);
    // pread fails on a truncated file, where reading the mapping would raise SIGBUS.
    is_copied =
        std::cmp_equal(ReadAtOffset(lease, 0, {static_cast<std::byte*>(copy), size}), size) &&
        mprotect(copy, size, PROT_READ) == 0 &&
        mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, address) != MAP_FAILED;
    if (!is_copied) munmap(copy, size);
  }
  if (is_copied) {
    // F_UNLCK fails if the lease has timed out. Only then can a writer have preceded the copy.
    is_lost_ = fcntl(lease, F_SETLEASE, F_UNLCK) != 0 && !MatchesFile(lease);
  } else {
    // Zero pages need no memory, and keep a run in progress from faulting until it is rejected.
    is_lost_ = true;
    std::ignore = mmap(address, size, PROT_READ, kAnonymous | MAP_FIXED, -1, 0);
  }
  is_reusable_ = false;
  lease_descriptor_ = -1;
  close(lease);
}

}  // namespace catamount
