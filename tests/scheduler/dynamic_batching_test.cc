#include "scheduler/dynamic_batching.h"

#include <gmock/gmock.h>

#include "support/scheduling.h"

namespace catamount::testing {
namespace {

using ::testing::IsEmpty;

std::vector<int> PlanBatchSizes(const Model& model,
                                const scheduler::BatchingOptions& options = {}) {
  return scheduler::PlanDynamicBatching(model, DisableTimingLimits(options)).batch_sizes;
}

TEST(DynamicBatching, TriesTheMaximumBatchSizeAndItsHalves) {
  EXPECT_THAT(PlanBatchSizes(MakeScalingModel()), ::testing::ElementsAre(8, 4, 2));
  EXPECT_THAT(PlanBatchSizes(MakeScalingModel(), {.max_batch_size = 1}), IsEmpty());
}

TEST(DynamicBatching, RequiresProvenRowIndependence) {
  Artifact unproven = MakeScalingModel().impl().artifact();
  unproven.independent_rows = false;
  EXPECT_THAT(PlanBatchSizes(MakeModel(unproven)), IsEmpty());
}

TEST(DynamicBatching, RequiresASpeedup) {
  const scheduler::BatchingOptions options = {.max_time_ratio = 0};
  EXPECT_THAT(scheduler::PlanDynamicBatching(MakeScalingModel(), options).batch_sizes, IsEmpty());
}

TEST(DynamicBatching, RequiresABatchDimensionOtherThanOne) {
  EXPECT_THAT(PlanBatchSizes(MakeScalingModel(2, 1)), IsEmpty());
  Graph graph;
  Builder b(graph);
  b.Output("y", b.Add(op::Clamp{}, {b.Input("x", {DType::kFloat32, {}})}));
  const Model scalar = MakeModel(MakeArtifact(std::move(graph), {.independent_rows = true}));
  EXPECT_THAT(PlanBatchSizes(scalar), IsEmpty());
}

TEST(DynamicBatching, RequiresBitIdenticalOutputsUnlessInexactIsAllowed) {
  // A false independence flag simulates a kernel whose rounding depends on the batch size.
  Graph graph;
  Builder b(graph);
  b.Output("y", b.Add(op::Softmax{0}, {b.Input("x", {DType::kFloat32, {32, 1000}})}));
  const Model model =
      MakeModel(MakeArtifact(std::move(graph), {.independent_rows = true, .any_batch = true}));
  EXPECT_THAT(PlanBatchSizes(model), IsEmpty());
  EXPECT_THAT(PlanBatchSizes(model, {.allow_inexact = true}), ::testing::Not(IsEmpty()));
}

}  // namespace
}  // namespace catamount::testing
