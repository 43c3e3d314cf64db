#include "scheduler/model_registry.h"

#include "requests.h"
#include "support/errors.h"
#include "support/scheduling.h"

namespace catamount::testing {
namespace {

using scheduler::ModelRegistry;
using ::testing::ElementsAre;

std::future<RequestOutcome> SubmitRowTo(ModelRegistry& registry, std::string_view name) {
  TestRequest test({MakeRow(1)});
  registry.Submit(name, std::move(test.request));
  return std::move(test.outcome);
}

TEST(ModelRegistry, EmptyNameSelectsTheDefaultModel) {
  ModelRegistry registry(MakeSchedulerOptions(1));
  registry.Load("a", MakeScalingModel(2));
  EXPECT_THAT(SubmitRowTo(registry, "").get(), HasValues(2));
  registry.Load("b", MakeScalingModel(3));
  EXPECT_THAT([&] { SubmitRowTo(registry, ""); },
              FailsWith<scheduler::ModelNotFoundError>("no default model", "'a', 'b'"));
  registry.SetDefault("b");
  EXPECT_THAT(SubmitRowTo(registry, "").get(), HasValues(3));
  EXPECT_EQ(registry.ListModels().front().info.name, "b");
  registry.Unload("a");
  EXPECT_THAT([&] { SubmitRowTo(registry, "a"); },
              FailsWith<scheduler::ModelNotFoundError>("no model 'a'"));
}

TEST(ModelRegistry, BacklogDoesNotStarveAnotherModelOfTheGroup) {
  scheduler::SchedulerOptions options = MakeSchedulerOptions(1);
  options.batching.max_batch_size = 1;
  std::string execution_order;
  {
    ModelRegistry registry(options);
    for (const char* name : {"a", "b"}) registry.Load(name, MakeScalingModel());
    const GroupBlocker blocker(options.groups[0]);
    for (const char name : std::string_view("aaaabb")) {
      const TestRequest test({MakeRow(1)});
      test.pipeline->on_preprocess = [&execution_order, name] { execution_order += name; };
      registry.Submit(std::string(1, name), test.request);
    }
  }
  EXPECT_EQ(execution_order, "ababaa");
}

TEST(ModelRegistry, AssignsReplicasToGroupsByPlacement) {
  scheduler::SchedulerOptions options = MakeSchedulerOptions(3);
  options.placements = {{"", {.replica_count = 2}}, {"pinned", {.groups = {2}}}};
  ModelRegistry registry(options);
  const auto load = [&](const std::string& name) {
    registry.Load(name, MakeScalingModel());
    return registry.GetInfo(name).groups;
  };
  EXPECT_THAT(load("a"), ElementsAre(0, 1));
  EXPECT_THAT(load("b"), ElementsAre(2, 0));
  EXPECT_THAT(load("pinned"), ElementsAre(2));
  EXPECT_THAT(load("a"), ElementsAre(0, 1));
  EXPECT_THAT(options.groups[2].Status().models, ElementsAre("b", "pinned"));
}

TEST(ModelRegistry, RejectsInvalidPlacements) {
  scheduler::SchedulerOptions options = MakeSchedulerOptions(3);
  const auto construct = [&] { const ModelRegistry registry(options); };
  options.placements = {{"a", {.groups = {3}}}};
  EXPECT_THAT(construct, FailsWith<InputError>("a: there is no group 3"));
  options.placements = {{"a", {.replica_count = 4}}};
  EXPECT_THAT(construct, FailsWith<InputError>("1 to 3 replicas", "got 4"));
}

TEST(ModelRegistry, ReplacementUnderLoadDropsNoRequest) {
  ModelRegistry registry(MakeSchedulerOptions(2));
  registry.Load("net", MakeScalingModel(2));
  const std::jthread client([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      EXPECT_THAT(SubmitRowTo(registry, "net").get(), ::testing::AnyOf(HasValues(2), HasValues(3)));
    }
  });
  for (const int factor : {3, 2, 3, 2, 3, 2}) {
    registry.Load("net", MakeScalingModel(factor));
    EXPECT_THAT(SubmitRowTo(registry, "net").get(), HasValues(factor));
  }
}

}  // namespace
}  // namespace catamount::testing
