// Deterministic control over core groups, for tests of the scheduler and the server.
#pragma once

#include <chrono>
#include <future>
#include <limits>
#include <memory>
#include <thread>

#include "scheduler/options.h"
#include "support/fake_backend.h"

namespace catamount::testing {

/// Returns options with `group_count` unpinned groups of one thread.
inline scheduler::SchedulerOptions MakeSchedulerOptions(int group_count) {
  scheduler::SchedulerOptions options;
  for (int i = 0; i < group_count; ++i) options.groups.push_back(CoreGroup::Unpinned(1));
  return options;
}

/// Returns `options` changed so that no measured time affects the choice of batch sizes.
inline scheduler::BatchingOptions DisableTimingLimits(scheduler::BatchingOptions options = {}) {
  options.max_time_ratio = std::numeric_limits<double>::infinity();
  options.max_run_time = scheduler::Seconds::max();
  return options;
}

/// Returns y[batch, 4] = factor * x[batch, 4], on the reference interpreter.
inline Model MakeScalingModel(double factor = 2, const Dim& batch = Dim::Symbol("n")) {
  Graph graph;
  Builder b(graph);
  const Value x = b.Input("x", {DType::kFloat32, {batch, 4}});
  b.Output("y", b.Binary(op::Binary::Kind::kMul, x, factor));
  return MakeModel(MakeArtifact(std::move(graph), {.independent_rows = true}));
}

/// Occupies a core group until it is destroyed, as a slow model would.
class GroupBlocker {
 public:
  explicit GroupBlocker(const CoreGroup& group) : model_(MakeScalingModel().Replicate(group)) {
    const auto started = std::make_shared<std::promise<void>>();
    const std::future<void> has_started = started->get_future();
    model_.Post([started, released = release_.get_future().share()] {
      started->set_value();
      released.wait();
    });
    has_started.wait();
  }
  GroupBlocker(const GroupBlocker&) = delete;
  GroupBlocker& operator=(const GroupBlocker&) = delete;
  ~GroupBlocker() { release_.set_value(); }

 private:
  std::promise<void> release_;
  Model model_;
};

/// Polls until another thread makes `condition` true.
template <class Condition>
void WaitUntil(const Condition& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace catamount::testing
