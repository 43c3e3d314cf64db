#include "cores/groups/lease.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <latch>
#include <list>
#include <set>
#include <thread>

#include "cores/groups/topology.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing::lease {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

/// A child process that runs `work`, then sleeps until killed. The constructor waits for `work`.
class ChildProcess {
 public:
  explicit ChildProcess(const std::function<bool()>& work) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    pid_ = fork();
    if (pid_ == 0) {
      alarm(60);
      succeeded_ = TryRun(work);
      std::ignore = write(ends[1], &succeeded_, 1);
      for (;;) pause();
    }
    close(ends[1]);
    EXPECT_EQ(read(ends[0], &succeeded_, 1), 1);
    close(ends[0]);
  }
  ~ChildProcess() { Kill(); }

  int pid() const { return pid_; }
  bool succeeded() const { return succeeded_; }
  void Kill() {
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
    pid_ = 0;
  }

 private:
  static bool TryRun(const std::function<bool()>& work) {
    try {
      return work();
    } catch (const Error&) {
      return false;
    }
  }

  pid_t pid_ = 0;
  bool succeeded_ = false;
};

class LeaseTest : public ::testing::Test {
 protected:
  std::unique_ptr<Lease> AcquireLease(const std::vector<int>& sizes) const {
    return std::make_unique<Lease>(directory.path(), cpus, sizes);
  }
  /// Leaks a lease, so that a child process holds it until it exits.
  bool LeakLease(const std::vector<int>& sizes) const {
    return AcquireLease(sizes).release() != nullptr;
  }
  std::vector<CoreHolder> GetHolders() const { return FindHolders(directory.path(), cpus); }
  std::vector<fs::path> ListFiles() const { return {fs::directory_iterator(directory.path()), {}}; }

  /// Takes the lock that a lease with `token` would, on a descriptor that is never closed.
  bool LockCpu(int cpu, int64_t token, short type = F_RDLCK) const {
    const struct flock lock = {.l_type = type, .l_start = int64_t{cpu} << 48, .l_len = token};
    return fcntl(open(directory.path().c_str(), O_RDONLY), F_OFD_SETLK, &lock) == 0;
  }
  int64_t GetOnlyToken() const {
    const std::string name = ListFiles().at(0).filename();
    return std::stoll(name.substr(name.rfind('-') + 1), nullptr, 16);
  }

  TemporaryDirectory directory;
  std::vector<CpuInfo> cpus = ReadTopology("pack:1 core:16 pu:1");
};

TEST_F(LeaseTest, ErrorNamesHoldersWhenAllCoresAreLeased) {
  std::list<ChildProcess> children;
  for (int i = 0; i < 16; ++i) {
    EXPECT_TRUE(children.emplace_back([this] { return LeakLease({1}); }).succeeded());
  }
  EXPECT_THAT(GetHolders(), SizeIs(16));
  const std::string last = "cores_test (process " + std::to_string(children.back().pid()) + " of ";
  EXPECT_THAT([this] { AcquireLease({1}); },
              FailsWith<InputError>("1 requested, 0 free of the 16", last, "holds CPU 15"));
}

TEST_F(LeaseTest, ConcurrentLeasesAreDisjoint) {
  for (int round = 0; round < 10; ++round) {
    std::vector<std::unique_ptr<Lease>> leases(8);
    std::latch ready(8);
    std::vector<std::jthread> threads;
    threads.reserve(leases.size());
    for (auto& lease : leases) {
      threads.emplace_back([&] {
        ready.arrive_and_wait();
        lease = AcquireLease({1, 1});
      });
    }
    threads.clear();
    std::set<int> held;
    for (const auto& lease : leases) held.insert({lease->cpus(0).at(0), lease->cpus(1).at(0)});
    EXPECT_THAT(held, SizeIs(16));
  }
  EXPECT_THAT(ListFiles(), IsEmpty());
}

TEST_F(LeaseTest, KillingHolderReleasesCores) {
  ChildProcess holder([this] { return LeakLease({10, 6}); });
  ASSERT_TRUE(holder.succeeded());
  holder.Kill();
  EXPECT_THAT(GetHolders(), IsEmpty());
  const auto lease = AcquireLease({16});
  EXPECT_THAT(ListFiles(), SizeIs(1));
}

TEST_F(LeaseTest, ForkNeitherInheritsNorReleasesLease) {
  const auto lease = AcquireLease({4});
  ChildProcess child([] { return true; });
  child.Kill();
  ASSERT_THAT(GetHolders(), SizeIs(1));
  EXPECT_EQ(GetHolders()[0].pid, getpid());

  // The grandchild lives until the pipe is closed.
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  ChildProcess parent([&] {
    LeakLease({12});
    std::array<int, 2> started{};
    char byte = 0;
    if (pipe(started.data()) != 0) return false;
    if (fork() != 0) return read(started[0], &byte, 1) == 1;
    close(ends[1]);
    _exit(static_cast<int>(write(started[1], &byte, 1) + read(ends[0], &byte, 1)));
  });
  EXPECT_TRUE(parent.succeeded());
  EXPECT_THAT(GetHolders(), SizeIs(2));
  parent.Kill();
  EXPECT_THAT(GetHolders(), SizeIs(1));
  for (const int end : ends) close(end);
}

TEST_F(LeaseTest, EscapesPublishedModelNames) {
  const auto lease = AcquireLease({1, 2});
  lease->PublishModels(1, {"a long name", "evil\ngroup 9\x1b"});
  const auto groups = GetHolders().at(0).groups;
  ASSERT_THAT(groups, SizeIs(2));
  EXPECT_THAT(groups[1].cpus, ElementsAre(0, 1));
  EXPECT_THAT(groups[1].models, ElementsAre("a long name", ::testing::StartsWith("evil\\")));
  lease->PublishModels(1, {});
  EXPECT_THAT(GetHolders().at(0).groups.at(1).models, IsEmpty());
}

TEST_F(LeaseTest, LeaseSurvivesCorruptOrDeletedRecord) {
  const ChildProcess holder([this] { return LeakLease({16}); });
  const fs::path record = ListFiles().at(0);
  std::ofstream(record) << "group x\nmodel 7 m\ngroup 99 -1 99999999999\nprogram\n\xff";
  EXPECT_THAT([this] { AcquireLease({1}); },
              FailsWith<InputError>("an unnamed process holds CPU 0-15"));
  fs::remove(record);
  EXPECT_THAT([this] { AcquireLease({1}); },
              FailsWith<InputError>("an unnamed process holds CPU 0-15"));
}

TEST_F(LeaseTest, OtherUserCannotReleaseOrForgeLease) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as two users";
  constexpr uid_t kHolder = 60001;
  constexpr uid_t kOther = 60002;
  fs::permissions(directory.path(), fs::perms::all | fs::perms::sticky_bit);
  const ChildProcess holder([this] { return setuid(kHolder) == 0 && LeakLease({2}); });
  ASSERT_TRUE(holder.succeeded());

  const ChildProcess other([this] {
    const fs::path record = ListFiles().at(0);
    const int64_t token = GetOnlyToken();
    return setuid(kOther) == 0 && unlink(record.c_str()) != 0 &&
           open(record.c_str(), O_WRONLY) < 0 && LockCpu(0, token, F_UNLCK) && LeakLease({1}) &&
           LockCpu(1, 5) && LockCpu(9, token);
  });
  ASSERT_TRUE(other.succeeded());

  std::vector<std::string> seen;
  for (const CoreHolder& found : GetHolders()) {
    seen.push_back(ToString(found) + " " + CpuRanges(found.groups.at(0).cpus));
  }
  EXPECT_THAT(
      seen,
      ElementsAre("cores_test (process " + std::to_string(holder.pid()) + " of user 60001) 0-1",
                  "cores_test (process " + std::to_string(other.pid()) + " of user 60002) 2",
                  "an unnamed process 9"));
}

TEST_F(LeaseTest, DirectoriesAreIndependent) {
  const auto all = AcquireLease({16});
  EXPECT_THAT(Lease(directory / "new", cpus, std::array{16}).cpus(0), SizeIs(16));
  EXPECT_THAT([this] { Lease(directory.Write("file", ""), cpus, std::array{1}); },
              FailsWith<FileError>("Not a directory", "CATAMOUNT_LEASE_DIR"));
}

}  // namespace
}  // namespace catamount::testing::lease
