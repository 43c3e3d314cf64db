#include "cores/thread_pool.h"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <numeric>
#include <thread>
#include <vector>

#include "cores/affinity.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing {
namespace {

/// Each task sums the previous stage without atomics. A task that runs early, twice or never
/// changes the result, and a missing barrier is a data race.
class StageSumJob final : public Job {
 public:
  explicit StageSumJob(std::vector<int> stages) : stages_(std::move(stages)) {
    for (const int tasks : stages_) sums_.emplace_back(tasks);
  }

  std::span<const int> stages() const override { return stages_; }
  void Run(int stage, int task, int /*worker*/) const noexcept override {
    sums_[stage][task] += stage == 0 ? 1 : SumStage(stage - 1);
  }
  int64_t SumStage(int stage) const {
    return std::reduce(sums_[stage].begin(), sums_[stage].end());
  }

 private:
  std::vector<int> stages_;
  mutable std::vector<std::vector<int64_t>> sums_;
};

bool RunAndVerifyJob(ThreadPool& thread_pool) {
  const StageSumJob job({7, 1, 40, 3, 2, 100});
  const auto lock = thread_pool.AcquireLock();
  thread_pool.Run(job);
  return job.SumStage(5) == int64_t{7} * 40 * 3 * 2 * 100;
}

TEST(ThreadPool, RunsEachTaskOnceAfterTheStageBefore) {
  for (const int size : {1, 2, 3, 8}) {
    ThreadPool thread_pool(size);
    for (int run = 0; run < 300; ++run) ASSERT_TRUE(RunAndVerifyJob(thread_pool)) << size;
  }
}

TEST(ThreadPool, SerializesConcurrentCallers) {
  ThreadPool thread_pool(2);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int run = 0; run < 100; ++run) EXPECT_TRUE(RunAndVerifyJob(thread_pool));
    });
  }
}

TEST(ThreadPool, WorksInTheChildOfAFork) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer cannot start threads after a fork";
#endif
  ThreadPool thread_pool(2);
  ASSERT_TRUE(RunAndVerifyJob(thread_pool));
  const pid_t child = fork();
  if (child == 0) _exit(RunAndVerifyJob(thread_pool) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

class HalvingJob final : public Job {
 public:
  std::span<const int> stages() const override { return stages_; }
  void Run(int /*stage*/, int task, int /*worker*/) const noexcept override { values[task] /= 2; }

  mutable std::vector<float> values = std::vector<float>(1000, 1e-40F);

 private:
  std::vector<int> stages_ = {1000};
};

TEST(ThreadPool, FlushesDenormalsAndRestoresTheCallersState) {
  ThreadPool thread_pool(2);
  const HalvingJob job;
  std::fesetround(FE_UPWARD);
  thread_pool.Run(job);
  const volatile float tiny = 1e-40F;
  EXPECT_GT(tiny / 2, 0);
  EXPECT_GT((tiny + 1.0F), 1);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(job.values, ::testing::Each(0));
}

TEST(ThreadPool, RejectsInvalidSize) {
  EXPECT_THAT([] { ThreadPool(0); }, FailsWith<InputError>("cores", "0"));
}

std::optional<int> ReadMockQuota(std::string_view membership,
                                 const std::map<std::string, std::string>& files) {
  const TemporaryDirectory root;
  std::filesystem::create_directories(root / "proc/self");
  root.Write("proc/self/cgroup", membership);
  for (const auto& [name, contents] : files) {
    std::filesystem::create_directories((root / "sys/fs/cgroup" / name).parent_path());
    root.Write("sys/fs/cgroup/" + name, contents);
  }
  return ReadCpuQuota(root.path());
}

TEST(ReadCpuQuota, ReadsCgroupV1V2AndAncestors) {
  EXPECT_EQ(ReadMockQuota("0::/\n", {{"cpu.max", "200000 100000\n"}}), 2);
  EXPECT_EQ(ReadMockQuota("0::/\n", {{"cpu.max", "max 100000\n"}}), std::nullopt);
  EXPECT_EQ(
      ReadMockQuota("0::/a/b\n", {{"a/cpu.max", "250000 100000"}, {"a/b/cpu.max", "max 100000"}}),
      3);
  EXPECT_EQ(ReadMockQuota("4:memory:/docker/x\n3:cpu,cpuacct:/docker/x\n",
                          {{"cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                           {"cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            1);
}

}  // namespace
}  // namespace catamount::testing
