#include "scheduler/model_scheduler.h"

#include <optional>

#include "requests.h"
#include "support/errors.h"
#include "support/scheduling.h"

namespace catamount::testing {
namespace {

class ModelSchedulerTest : public ::testing::Test {
 protected:
  void Start(int replica_count, const Model& model = MakeScalingModel()) {
    std::vector<scheduler::Replica> replicas;
    replicas.reserve(replica_count);
    for (int i = 0; i < replica_count; ++i) replicas.push_back({model.Replicate(groups[i])});
    subject.emplace(std::move(replicas), batching, max_queue_size, budget.get());
  }

  std::future<RequestOutcome> Submit(TestRequest test) {
    subject->Submit(std::move(test.request));
    return std::move(test.outcome);
  }
  std::future<RequestOutcome> SubmitRow(float value) {
    return Submit(TestRequest({MakeRow(value)}));
  }

  /// A replica updates the statistics after it has completed its requests.
  scheduler::ModelStats GetFinalStats() {
    const GroupBlocker runs_after_the_replica(groups[0]);
    return subject->GetStats();
  }

  std::vector<CoreGroup> groups = MakeSchedulerOptions(2).groups;
  scheduler::BatchingPlan batching;
  size_t max_queue_size = 100;
  std::shared_ptr<scheduler::MemoryBudget> budget;
  std::optional<scheduler::ModelScheduler> subject;
};

TEST_F(ModelSchedulerTest, ReturnsOutputsInItemOrderAcrossReplicas) {
  Start(2);
  std::vector<Tensor> items;
  std::vector<float> expected;
  for (int i = 0; i < 200; ++i) {
    items.push_back(MakeRow(static_cast<float>(i)));
    expected.push_back(static_cast<float>(2 * i));
  }
  EXPECT_THAT(Submit(TestRequest(items)).get(), SucceededWith(expected));
}

TEST_F(ModelSchedulerTest, IdleReplicaServesTheQueueWhileAnotherIsBlocked) {
  Start(2);
  const GroupBlocker blocker(groups[0]);
  std::vector<std::future<RequestOutcome>> outcomes(10);
  for (int i = 0; i < 10; ++i) outcomes[i] = SubmitRow(static_cast<float>(i));
  for (int i = 0; i < 10; ++i) EXPECT_THAT(outcomes[i].get(), HasValues(2 * i));
}

TEST_F(ModelSchedulerTest, FullQueueRejectsUntilARequestIsCancelled) {
  max_queue_size = 1;
  Start(1);
  std::optional<GroupBlocker> blocker(groups[0]);
  std::stop_source stop_source;
  TestRequest cancelled({MakeRow(1)});
  cancelled.request.stop_token = stop_source.get_token();
  subject->Submit(cancelled.request);
  EXPECT_THAT([&] { SubmitRow(2); }, FailsWith<scheduler::QueueFullError>("1 requests waiting"));

  stop_source.request_stop();
  EXPECT_EQ(subject->GetStats().queued_requests, 0);
  auto accepted = SubmitRow(3);
  blocker.reset();
  EXPECT_THAT(accepted.get(), HasValues(6));
  EXPECT_FALSE(IsReady(cancelled.outcome));
  EXPECT_EQ(subject->GetStats().dispatched_items, 1);
}

TEST_F(ModelSchedulerTest, ExpiredRequestFailsWithoutBeingPreprocessed) {
  Start(1);
  TestRequest expired({MakeRow(1)});
  expired.request.deadline = scheduler::Clock::now();
  expired.pipeline->on_preprocess = [] { ADD_FAILURE() << "preprocessed after the deadline"; };
  EXPECT_THAT(Submit(std::move(expired)).get(),
              HasError<scheduler::DeadlineExceededError>("deadline"));
  EXPECT_THAT(SubmitRow(1).get(), HasValues(2));
}

TEST_F(ModelSchedulerTest, SeveralFailingItemsCompleteTheRequestOnce) {
  Start(2);
  TestRequest failing(std::vector<Tensor>(50, MakeRow(1)));
  failing.pipeline->on_preprocess = [] { throw FileError("unreadable"); };
  EXPECT_THAT(Submit(std::move(failing)).get(), HasError<FileError>("unreadable"));
  EXPECT_THAT(SubmitRow(1).get(), HasValues(2));
}

TEST_F(ModelSchedulerTest, RejectsARequestWithoutItems) {
  Start(1);
  EXPECT_THAT([&] { Submit(TestRequest(std::vector<Tensor>())); },
              FailsWith<InputError>("at least 1 item"));
}

TEST_F(ModelSchedulerTest, ChargesStagesAndTheBodyToTheMemoryBudget) {
  budget = std::make_shared<scheduler::MemoryBudget>(uint64_t{64} << 20);  // 32 MiB of capacity.
  Start(1);
  const auto allocate_20_mib = [&](size_t body_bytes) {
    TestRequest test({MakeRow(1)});
    test.request.body_bytes = body_bytes;
    test.pipeline->on_preprocess = [] { Allocate(size_t{20} << 20); };
    return Submit(std::move(test)).get();
  };
  EXPECT_THAT(allocate_20_mib(size_t{15} << 20),
              HasError<scheduler::MemoryBudgetError>("at least 35.0 MiB"));
  EXPECT_THAT(allocate_20_mib(0), HasValues(2));
}

TEST_F(ModelSchedulerTest, DestructorWaitsForAcceptedRequests) {
  Start(2);
  std::vector<std::future<RequestOutcome>> outcomes(50);
  for (auto& outcome : outcomes) outcome = SubmitRow(1);
  subject.reset();
  EXPECT_TRUE(std::ranges::all_of(outcomes, IsReady));
  EXPECT_TRUE(groups[0].Status().models.empty());
}

TEST_F(ModelSchedulerTest, DynamicBatchingCombinesQueuedRequestsOfThePlannedShape) {
  batching = {{4, 2}, {{"x", MakeRow(0)}}};
  Start(1);
  std::vector<std::future<RequestOutcome>> outcomes(7);
  {
    const GroupBlocker blocker(groups[0]);
    const Tensor two_rows = Tensor::Of<float>({2, 4}, std::vector<float>(8, 5));
    for (int i = 0; i < 7; ++i) {
      outcomes[i] = Submit(TestRequest({i == 5 ? two_rows : MakeRow(static_cast<float>(i))}));
    }
  }
  for (int i = 0; i < 7; ++i) EXPECT_THAT(outcomes[i].get(), HasValues(2 * i));
  EXPECT_EQ(GetFinalStats().batched_items, 4);
}

TEST_F(ModelSchedulerTest, FailedBatchIsRetriedPerRequest) {
  Graph graph;
  Builder b(graph);
  const Value table = b.Constant(Tensor::Of<float>({3}, std::vector<float>{10, 11, 12}));
  b.Output("y", b.Add(op::Gather{}, {table, b.Input("x", {DType::kInt64, {Dim::Symbol("n")}})}));
  const auto make_index = [](int64_t index) { return Tensor::Of<int64_t>({1}, {index}); };
  batching = {{4}, {{"x", make_index(0)}}};
  Start(1, MakeModel(MakeArtifact(std::move(graph))));
  std::vector<std::future<RequestOutcome>> outcomes(4);
  {
    const GroupBlocker blocker(groups[0]);
    for (int i = 0; i < 4; ++i) outcomes[i] = Submit(TestRequest({make_index(i)}));
  }
  for (int i = 0; i < 3; ++i) EXPECT_THAT(outcomes[i].get(), HasValues(10 + i));
  EXPECT_THAT(outcomes[3].get(), HasError<InputError>("3"));
  EXPECT_EQ(GetFinalStats().batched_items, 0);
}

}  // namespace
}  // namespace catamount::testing
