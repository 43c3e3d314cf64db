#include "cores/groups/cpu_assignment.h"

#include <gmock/gmock.h>

#include <random>

#include "cores/groups/topology.h"
#include "support/errors.h"

namespace catamount::testing::placement {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// CPUs 2n and 2n + 1 are the threads of core n.
constexpr const char* kDesktop = "pack:1 l3:2 core:8 pu:2";
constexpr const char* kServer = "pack:2 numa:2 l3:3 core:8 pu:2";

class Machine {
 public:
  explicit Machine(const char* description) : cpus(ReadTopology(description)) {}

  GroupCpus Assign(const std::vector<int>& sizes, const std::set<int>& taken = {}) const {
    return AssignCpus(cpus, taken, sizes).value_or(GroupCpus());
  }

  /// Returns how many cores, caches, nodes or packages each group spans.
  std::vector<size_t> CountDomains(const GroupCpus& groups, int CpuInfo::* domain) const {
    std::vector<size_t> spans;
    for (const std::vector<int>& group : groups) {
      std::set<int> domains;
      for (const int cpu : group) domains.insert(cpus.at(cpu).*domain);
      spans.push_back(domains.size());
    }
    return spans;
  }

  std::vector<CpuInfo> cpus;
};

TEST(Topology, IndexesCoresCachesNodesAndPackages) {
  const Machine server(kServer);
  ASSERT_EQ(server.cpus.size(), 192);
  EXPECT_THAT(server.cpus[191], ::testing::FieldsAre(191, 95, 11, 3, 1, true));
  EXPECT_THAT(server.cpus[49], ::testing::FieldsAre(49, 24, 3, 1, 0, true));
}

TEST(CpuAssignment, TakesWholeCoresBeforeSiblings) {
  const Machine desktop(kDesktop);
  EXPECT_EQ(desktop.Assign({1, 2, 1}), (GroupCpus{{4}, {0, 2}, {6}}));
  EXPECT_THAT(desktop.CountDomains(desktop.Assign({16}), &CpuInfo::core), ElementsAre(16));
  EXPECT_EQ(desktop.Assign({2}, {1, 2}), (GroupCpus{{4, 6}}));
}

TEST(CpuAssignment, FollowsTheKernelsNumbering) {
  const Machine machine("pack:1 core:4 pu:2(indexes=0,4,1,5,2,6,3,7)");
  EXPECT_EQ(machine.Assign({2, 2}), (GroupCpus{{0, 1}, {2, 3}}));
  EXPECT_EQ(machine.Assign({4, 4}), (GroupCpus{{0, 1, 4, 5}, {2, 3, 6, 7}}));
}

TEST(CpuAssignment, GroupsUseSiblingsOfTheirOwnCores) {
  const Machine desktop(kDesktop);
  const GroupCpus groups = desktop.Assign({8, 8, 8, 8});
  EXPECT_THAT(desktop.CountDomains(groups, &CpuInfo::core), ElementsAre(4, 4, 4, 4));
  EXPECT_THAT(desktop.CountDomains(groups, &CpuInfo::cache), Each(1));
}

TEST(CpuAssignment, KeepsAGroupInOneCacheThenNodeThenPackage) {
  const Machine desktop(kDesktop);
  EXPECT_THAT(desktop.CountDomains(desktop.Assign({3, 3, 5, 5}), &CpuInfo::cache),
              ElementsAre(1, 1, 1, 1));

  const Machine server(kServer);
  const GroupCpus groups = server.Assign({6, 20, 40, 8});
  EXPECT_THAT(server.CountDomains(groups, &CpuInfo::core), ElementsAre(6, 20, 40, 8));
  EXPECT_THAT(server.CountDomains(groups, &CpuInfo::cache), ElementsAre(1, 3, 5, 1));
  EXPECT_THAT(server.CountDomains(groups, &CpuInfo::node), ElementsAre(1, 1, 2, 1));
  EXPECT_THAT(server.CountDomains(groups, &CpuInfo::package), Each(1));
  EXPECT_THAT(server.CountDomains(server.Assign({96, 96}), &CpuInfo::package), ElementsAre(1, 1));
}

TEST(CpuAssignment, SmallGroupPrefersPartlyUsedCache) {
  EXPECT_EQ(Machine(kDesktop).Assign({1}, {30}), (GroupCpus{{16}}));
}

TEST(CpuAssignment, GivesDisjointFreeCpusWheneverThereAreEnough) {
  std::mt19937 random(1);
  Machine server(kServer);
  for (int iteration = 0; iteration < 200; ++iteration) {
    std::set<int> taken;
    std::set<int> free;
    for (CpuInfo& info : server.cpus) {
      info.allowed = random() % 4 != 0;
      if (random() % 5 == 0) taken.insert(info.cpu);
      if (info.allowed && !taken.contains(info.cpu)) free.insert(info.cpu);
    }
    std::vector<int> sizes;
    for (size_t left = free.size(); left > 0; left -= sizes.back()) {
      sizes.push_back(static_cast<int>(1 + random() % left));
    }
    const GroupCpus groups = server.Assign(sizes, taken);
    ASSERT_EQ(groups.size(), sizes.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      EXPECT_EQ(groups[i].size(), sizes[i]);
      for (const int cpu : groups[i]) ASSERT_EQ(free.erase(cpu), 1);
    }
    sizes.push_back(1);
    EXPECT_THAT(server.Assign(sizes, taken), IsEmpty());
  }
}

TEST(CpuAssignment, QuotaAllowsPinningOnlyWithMatchingCpuset) {
  Machine host("pack:1 core:64 pu:1");
  EXPECT_TRUE(ShouldPin(host.cpus, std::nullopt));
  EXPECT_FALSE(ShouldPin(host.cpus, 2));
  EXPECT_FALSE(ShouldPin(host.cpus, 64));
  for (CpuInfo& info : host.cpus) info.allowed = info.cpu >= 60;
  EXPECT_FALSE(ShouldPin(host.cpus, 2));
  EXPECT_TRUE(ShouldPin(host.cpus, 4));
}

TEST(GroupSizes, AllowBracketsAndSpaces) {
  for (const char* text : {"1,2,1", "[1, 2, 1]", " [ 1 ,2,\t1 ]\r\n"}) {
    EXPECT_THAT(ParseGroupSizes(text), ElementsAre(1, 2, 1)) << text;
  }
  for (const char* text : {"", " ", "[]"}) EXPECT_THAT(ParseGroupSizes(text), IsEmpty());
  for (const char* text :
       {"0", "-1", "1,", ",", "1 2", "[1", "[", "1.5", "x", "1025", "9999999999"}) {
    EXPECT_THAT([&] { ParseGroupSizes(text); }, FailsWith<InputError>("1,2,1", text));
  }
}

TEST(CpuRanges, MergesConsecutiveCpus) {
  EXPECT_EQ(CpuRanges(std::vector{0, 1, 2, 5, 7, 8}), "0-2,5,7-8");
  EXPECT_EQ(CpuRanges({}), "");
}

}  // namespace
}  // namespace catamount::testing::placement
