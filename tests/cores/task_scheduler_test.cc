#include <gmock/gmock.h>
#include <sched.h>

#include <cstdlib>
#include <future>
#include <latch>
#include <thread>

#include "cores/affinity.h"
#include "cores/groups/group.h"
#include "support/errors.h"
#include "support/files.h"

namespace catamount::testing::task_scheduler {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// A task that blocks its group from construction until Release.
class BlockingTask {
 public:
  explicit BlockingTask(const GroupMembership& membership) {
    const auto entered = std::make_shared<std::promise<void>>();
    const std::future<void> has_entered = entered->get_future();
    membership.Post([entered, released = released_.get_future().share()] {
      entered->set_value();
      released.wait();
    });
    has_entered.wait();
  }
  void Release() { released_.set_value(); }

 private:
  std::promise<void> released_;
};

std::vector<int> GetThreadAffinity() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof(mask), &mask);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

TEST(TaskScheduler, SchedulesMembersRoundRobin) {
  const CoreGroup group = CoreGroup::Unpinned(1);
  GroupMembership a(group, "a");
  GroupMembership b(group, "b");
  std::string order;
  BlockingTask blocker(a);
  for (const char step : {'1', '2', '3', '4'}) a.Post([&order, step] { order += step; });
  for (const char step : {'x', 'y'}) b.Post([&order, step] { order += step; });
  EXPECT_EQ(group.Status().waiting, 6);
  blocker.Release();
  a.Stop();
  EXPECT_EQ(order, "x1y234");
  EXPECT_THAT(group.Status(),
              ::testing::FieldsAre(1, IsEmpty(), ElementsAre("a", "b"), 0, 7, ::testing::Gt(0)));
}

TEST(TaskScheduler, SerializesTasksFromConcurrentCallers) {
  const CoreGroup group = CoreGroup::Unpinned(1);
  int count = 0;
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      GroupMembership membership(group, "model");
      for (int i = 0; i < 300; ++i) {
        membership.Call([&] { ++count; });
        if (i % 3 == 0) membership.Post([&] { ++count; });
      }
      membership.Leave();
    });
  }
  callers.clear();
  EXPECT_EQ(count, 1600);
  EXPECT_THAT(group.Status().models, IsEmpty());
}

TEST(TaskScheduler, IdleUnpinnedGroupRunsOnCallingThread) {
  const GroupMembership membership(CoreGroup::Unpinned(1), "model");
  std::thread::id runner;
  membership.Call([&] { runner = std::this_thread::get_id(); });
  EXPECT_EQ(runner, std::this_thread::get_id());
}

TEST(TaskScheduler, StoppedMemberFinishesQueuedTasksAndRejectsNewOnes) {
  const CoreGroup group = CoreGroup::Unpinned(1);
  GroupMembership membership(group, "cat");
  GroupMembership other(group, "dog");
  int calls = 0;
  BlockingTask blocker(other);
  other.Post([&] { membership.Stop(); });
  membership.Post([&] {
    membership.Stop();
    membership.Call([&] { ++calls; });
  });
  blocker.Release();
  membership.Stop();
  other.Call([] {});
  EXPECT_EQ(calls, 1);

  const auto call = [&] { membership.Call([&] { ++calls; }); };
  EXPECT_THAT(call, FailsWith<InputError>("'cat' is stopped"));
  EXPECT_THAT([&] { membership.Post([] {}); }, FailsWith<InputError>("'cat' is stopped"));
  EXPECT_THAT([&] { other.Call(call); }, FailsWith<InputError>("'cat' is stopped"));
  membership.Start();
  other.Call(call);
  EXPECT_EQ(calls, 2);

  membership.Leave();
  EXPECT_THAT(group.Status().models, ElementsAre("dog"));
  EXPECT_THAT([&] { membership.Start(); }, FailsWith<InputError>("'cat' is unloaded"));
}

TEST(TaskScheduler, TaskMayOwnLastReferenceToGroup) {
  for (int iteration = 0; iteration < 50; ++iteration) {
    const auto destroyed = std::make_shared<std::promise<void>>();
    const std::future<void> is_destroyed = destroyed->get_future();
    std::shared_ptr<GroupMembership> membership(
        new GroupMembership(CoreGroup::Unpinned(2), "model"), [destroyed](GroupMembership* last) {
          delete last;
          destroyed->set_value();
        });
    BlockingTask blocker(*membership);
    membership->Post([membership] {});
    membership.reset();
    blocker.Release();
    ASSERT_EQ(is_destroyed.wait_for(std::chrono::seconds(30)), std::future_status::ready);
  }
}

TEST(ThreadPool, ForEachRethrowsTheFirstError) {
  ThreadPool thread_pool(3);
  std::vector<int> visits(100);
  const auto visit = [&](int i) {
    ++visits[i];
    if (i % 40 == 39) throw InputError("at " + std::to_string(i));
  };
  EXPECT_THAT([&] { thread_pool.ForEach(100, visit); }, FailsWith<InputError>("at 39"));
  EXPECT_THAT(visits, ::testing::Each(1));
}

class PinnedGroups : public ::testing::Test {
 protected:
  void SetUp() override {
    if (AvailableCores() < 2 || !SurveyCores().pins) GTEST_SKIP() << "it needs two cores to pin";
    setenv("CATAMOUNT_LEASE_DIR", directory_.path().c_str(), 1);
  }
  void TearDown() override {
    SetCoreGroups({});
    unsetenv("CATAMOUNT_LEASE_DIR");
  }

 private:
  TemporaryDirectory directory_;
};

TEST_F(PinnedGroups, PinWorkersButNotCaller) {
  const std::vector<int> before = GetThreadAffinity();
  const CoreGroup group = SetCoreGroups(std::array{2}).at(0);
  const GroupMembership membership(group, "model");
  std::vector<std::vector<int>> masks(2);
  std::latch both(2);
  membership.Call([&] {
    group.impl().thread_pool()->ForEach(2, [&](int task) {
      masks[task] = GetThreadAffinity();
      both.arrive_and_wait();
    });
  });
  const std::vector<int> cpus = group.Status().cpus;
  EXPECT_THAT(masks,
              ::testing::UnorderedElementsAre(ElementsAre(cpus.at(0)), ElementsAre(cpus.at(1))));
  EXPECT_EQ(GetThreadAffinity(), before);
  EXPECT_THAT([&] { membership.Call([] { throw FileError("lost"); }); },
              FailsWith<FileError>("lost"));
}

TEST_F(PinnedGroups, RunConcurrentlyAndReceiveModelsRoundRobin) {
  const std::vector<CoreGroup> groups = SetCoreGroups(std::array{1, 1});
  GroupMembership first(ChooseGroup({}, {}), "first");
  const GroupMembership second(ChooseGroup({}, {}), "second");
  const GroupMembership third(ChooseGroup({}, {}), "third");
  EXPECT_THAT(groups[0].Status().models, ElementsAre("first", "third"));
  EXPECT_EQ(ChooseGroup({}, 1), second.group());
  EXPECT_THAT(ChooseGroup(2, {}).Status().cpus, IsEmpty());
  EXPECT_THAT([] { ChooseGroup({}, 2); }, FailsWith<InputError>("no group 2", "0 to 1"));
  EXPECT_THAT([] { ChooseGroup(1, 0); }, FailsWith<InputError>("not both"));

  BlockingTask blocker(first);
  std::vector<int> mask;
  second.Call([&] { mask = GetThreadAffinity(); });
  blocker.Release();
  first.Stop();
  EXPECT_EQ(mask, groups[1].Status().cpus);
  EXPECT_NE(mask, groups[0].Status().cpus);
}

TEST_F(PinnedGroups, AreReplacedOnlyWhenEmptyAndThenFreeTheirCores) {
  const CoreGroup old = SetCoreGroups(std::array{AvailableCores()}).at(0);
  GroupMembership membership(old, "cat");
  EXPECT_THAT([] { SetCoreGroups({}); }, FailsWith<InputError>("unload 'cat'"));
  membership.Leave();
  EXPECT_EQ(SetCoreGroups(std::array{1, 1}).size(), 2);
  EXPECT_THAT([&] { GroupMembership(old, "dog"); }, FailsWith<InputError>("replaced"));
  EXPECT_THAT([&] { membership.Call([] {}); }, FailsWith<InputError>("'cat' is unloaded"));
  SetCoreGroups({});
  EXPECT_THAT(SurveyCores().holders, IsEmpty());
}

}  // namespace
}  // namespace catamount::testing::task_scheduler
