#include "cores/groups/lease.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <iterator>
#include <map>
#include <numeric>
#include <random>
#include <set>
#include <system_error>
#include <thread>

#include "base/check.h"
#include "base/file_descriptor.h"
#include "cores/fork.h"
#include "cores/groups/cpu_assignment.h"

namespace catamount {
namespace {

namespace fs = std::filesystem;

/// The distance between the CPUs' lock offsets. A lock's length, which is smaller, is its token.
constexpr int64_t kCpuStride = int64_t{1} << 48;
constexpr int kMaxClaimAttempts = 200;

int64_t GetRandomBelow(int64_t end) {
  std::random_device device;
  return std::uniform_int_distribution<int64_t>(1, end - 1)(device);
}

[[noreturn]] void FailToLease(const fs::path& directory) {
  Fail<FileError>("cannot use the leases in {}: {}; CATAMOUNT_LEASE_DIR sets the directory",
                  directory.string(), std::generic_category().message(errno));
}

int OpenDirectory(const fs::path& directory) {
  return open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/// Returns the token of a lock on `cpu` that `descriptor` does not own, if there is one.
std::optional<int64_t> FindOtherToken(const fs::path& directory, int descriptor, int cpu) {
  struct flock lock = {
      .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = cpu * kCpuStride, .l_len = 1};
  if (fcntl(descriptor, F_OFD_GETLK, &lock) != 0) FailToLease(directory);
  return lock.l_type == F_UNLCK ? std::nullopt : std::optional<int64_t>(lock.l_len);
}

/// The CPUs that other leases hold, by token.
using Claims = std::map<int64_t, std::set<int>>;

Claims FindOtherClaims(const fs::path& directory, int descriptor, std::span<const CpuInfo> cpus) {
  Claims claims;
  for (const CpuInfo& info : cpus) {
    if (const auto token = FindOtherToken(directory, descriptor, info.cpu)) {
      claims[*token].insert(info.cpu);
    }
  }
  return claims;
}

/// Attributes a CPU to a holder only if the lock's token and the holder's record agree.
std::vector<CoreHolder> ResolveHolders(const fs::path& directory, Claims claims) {
  std::vector<CoreHolder> holders;
  for (auto& [token, locked] : claims) {
    if (std::optional<CoreHolder> holder = ReadHolderRecord(directory, token)) {
      for (CoreHolder::Group& group : holder->groups) {
        std::erase_if(group.cpus, [&cpus = locked](int cpu) { return cpus.erase(cpu) == 0; });
      }
      std::erase_if(holder->groups, [](const auto& group) { return group.cpus.empty(); });
      if (!holder->groups.empty()) holders.push_back(std::move(*holder));
    }
    if (!locked.empty()) holders.push_back({.groups = {{.cpus = {locked.begin(), locked.end()}}}});
  }
  std::ranges::sort(holders, {}, [](const CoreHolder& holder) { return holder.groups[0].cpus[0]; });
  return holders;
}

[[noreturn]] void FailTooFewCores(std::span<const CpuInfo> cpus, const std::set<int>& taken,
                                  std::span<const int> sizes, std::span<const CoreHolder> holders) {
  const auto free = std::ranges::count_if(
      cpus, [&](const CpuInfo& info) { return info.allowed && !taken.contains(info.cpu); });
  std::string message = fmt::format(
      "too few cores are free for the core groups: {} requested, {} free of the {} that this "
      "process may use",
      std::reduce(sizes.begin(), sizes.end(), int64_t{0}), free,
      std::ranges::count(cpus, true, &CpuInfo::allowed));
  for (const CoreHolder& holder : holders) {
    std::vector<int> held;
    for (const auto& group : holder.groups) std::ranges::copy(group.cpus, std::back_inserter(held));
    std::ranges::sort(held);
    message += fmt::format("; {} holds CPU {}", ToString(holder), CpuRanges(held));
  }
  Fail<InputError>("{}", message);
}

/// The descriptors that own this process's locks, guarded by BlockForks. A forked child closes its
/// copies, which would otherwise keep the locks after this process exits.
std::set<int>& GetLockDescriptors() {
  static auto* const descriptors = new std::set<int>;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    for (const int descriptor : *descriptors) close(descriptor);
    descriptors->clear();
  });
  return *descriptors;
}

}  // namespace

fs::path GetLeaseDirectory() {
  const char* directory = std::getenv("CATAMOUNT_LEASE_DIR");
  return directory == nullptr || *directory == '\0' ? "/dev/shm" : directory;
}

std::vector<CoreHolder> FindHolders(const fs::path& directory, std::span<const CpuInfo> cpus) {
  const FileDescriptor opened(OpenDirectory(directory));
  if (opened.get() < 0 && errno == ENOENT) return {};
  if (opened.get() < 0) FailToLease(directory);
  return ResolveHolders(directory, FindOtherClaims(directory, opened.get(), cpus));
}

Lease::Locks::Locks(const fs::path& directory) {
  std::error_code ignored;
  fs::create_directories(directory, ignored);
  std::set<int>& descriptors = GetLockDescriptors();
  const auto lock = BlockForks();
  descriptor_ = OpenDirectory(directory);
  if (descriptor_ < 0) FailToLease(directory);
  descriptors.insert(descriptor_);
}

Lease::Locks::~Locks() {
  Release();  // close() is not enough while a new child still has its copy.
  const auto lock = BlockForks();
  GetLockDescriptors().erase(descriptor_);
  close(descriptor_);
}

void Lease::Locks::Release() const {
  const struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
  fcntl(descriptor_, F_OFD_SETLK, &all);
}

Lease::Lease(const fs::path& directory, std::span<const CpuInfo> cpus, std::span<const int> sizes)
    : token_(GetRandomBelow(kCpuStride)), locks_(directory), record_(directory, token_) {
  for (int attempt = 1; attempt <= kMaxClaimAttempts; ++attempt) {
    const Claims claims = FindOtherClaims(directory, locks_.get(), cpus);
    std::set<int> taken;
    for (const auto& [token, locked] : claims) taken.insert(locked.begin(), locked.end());
    const std::optional<GroupCpus> assignment = AssignCpus(cpus, taken, sizes);
    if (!assignment) FailTooFewCores(cpus, taken, sizes, ResolveHolders(directory, claims));

    groups_.clear();
    for (const std::vector<int>& group : *assignment) groups_.push_back({.cpus = group});
    record_.Write(groups_);
    if (TryClaim(directory)) return;
    std::this_thread::sleep_for(std::chrono::microseconds(GetRandomBelow(200 * attempt)));
  }
  Fail<InputError>("other processes keep claiming the same cores in {}", directory.string());
}

bool Lease::TryClaim(const fs::path& directory) {
  for (const CoreHolder::Group& group : groups_) {
    for (const int cpu : group.cpus) {
      const struct flock lock = {
          .l_type = F_RDLCK, .l_whence = SEEK_SET, .l_start = cpu * kCpuStride, .l_len = token_};
      if (fcntl(locks_.get(), F_OFD_SETLK, &lock) != 0) FailToLease(directory);
      if (FindOtherToken(directory, locks_.get(), cpu)) {
        locks_.Release();
        return false;
      }
    }
  }
  return true;
}

void Lease::PublishModels(size_t group, std::vector<std::string> models) {
  const std::scoped_lock lock(mutex_);
  groups_[group].models = std::move(models);
  record_.Write(groups_);
}

}  // namespace catamount
