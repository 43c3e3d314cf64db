#include "scheduler/dynamic_batching.h"

#include <algorithm>
#include <optional>

#include "base/numeric.h"
#include "scheduler/memory_budget.h"
#include "scheduler/post_task.h"

namespace catamount::scheduler {
namespace {

constexpr int kTimingRounds = 3;

/// Times `body` in a task of its own, so that the tasks of the group's other models are excluded.
template <class Body>
Seconds TimeTask(const Model& model, const Body& body) {
  const auto measure = [&] {
    const Clock::time_point start = Clock::now();
    body();
    return Seconds(Clock::now() - start);
  };
  return PostTask(model, measure).get();
}

/// Returns seeded inputs of batch size 1, unless an input is a scalar or has another dynamic axis.
std::optional<NamedTensors> MakeSampleRow(const Model& model, uint64_t seed) {
  NamedTensors row;
  for (const TensorInfo& input : model.inputs()) {
    if (input.shape.empty()) return std::nullopt;
    Shape shape = {1};
    for (const Extent& extent : std::span(input.shape).subspan(1)) {
      if (!std::holds_alternative<int64_t>(extent)) return std::nullopt;
      shape.push_back(std::get<int64_t>(extent));
    }
    const uint64_t input_seed = seed * model.inputs().size() + row.size();
    row[input.name] = MakeRandomTensor(input.dtype, shape, input_seed);
  }
  return row;
}

bool IsBitIdentical(const Outputs& a, const Outputs& b) {
  return std::ranges::equal(a, b, [](const Tensor& x, const Tensor& y) {
    return std::ranges::equal(x.bytes(), y.bytes());
  });
}

bool IsUsableBatchSize(const Model& model, int batch_size, const BatchingOptions& options) {
  std::vector<NamedTensors> rows(batch_size);
  for (int i = 0; i < batch_size; ++i) rows[i] = *MakeSampleRow(model, i);
  std::vector<Outputs> unbatched(batch_size);
  std::vector<Outputs> batched;
  const auto run_unbatched = [&] {
    for (int i = 0; i < batch_size; ++i) unbatched[i] = model.Run(rows[i]);
  };
  const auto run_batched = [&] { batched = RunBatched(model, rows); };
  Seconds unbatched_time = Seconds::max();
  Seconds batched_time = Seconds::max();
  for (int round = 0; round < kTimingRounds; ++round) {
    unbatched_time = std::min(unbatched_time, TimeTask(model, run_unbatched));
    batched_time = std::min(batched_time, TimeTask(model, run_batched));
    if (!options.allow_inexact && !std::ranges::equal(unbatched, batched, IsBitIdentical)) {
      return false;
    }
  }
  return batched_time <= options.max_time_ratio * unbatched_time;
}

}  // namespace

bool BatchingPlan::CanBatch(const NamedTensors& inputs) const {
  const auto has_same_type = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.dtype() == b.second.dtype() &&
           a.second.shape() == b.second.shape();
  };
  return !batch_sizes.empty() && std::ranges::equal(inputs, sample_row, has_same_type);
}

BatchingPlan PlanDynamicBatching(const Model& model, const BatchingOptions& options) {
  if (options.max_batch_size < 2 || !model.Describe().independent_rows) return {};
  const std::optional<NamedTensors> row = MakeSampleRow(model, 0);
  if (!row || row->empty()) return {};
  // With a fixed batch size of 1, the runtime would split the batch into single rows again.
  if (model.inputs().front().shape.front() == Extent(1)) return {};

  // A temporary replica, so that the execution plans of rejected batch sizes are freed.
  const Model probe = model.Replicate(model.group());
  const auto run_once = [&] { probe.Run(*row); };
  BatchingPlan plan = {.sample_row = *row};
  try {
    run_once();
    if (TimeTask(probe, run_once) > options.max_run_time) return {};
    for (int size = options.max_batch_size; size > 1; size /= 2) {
      if (!IsUsableBatchSize(probe, size, options)) break;
      plan.batch_sizes.push_back(size);
    }
  } catch (const InputError&) {
    return {};  // The model rejects random inputs, so nothing can be measured.
  } catch (const MemoryBudgetError&) {
    return {};
  }
  return plan;
}

std::vector<Outputs> RunBatched(const Model& model, std::span<const NamedTensors> rows) {
  const int64_t row_count = std::ssize(rows);
  NamedTensors batch;
  for (const auto& [name, first] : rows.front()) {
    Shape shape = first.shape();
    shape[0] = row_count;
    const Tensor& stacked = batch[name] = Tensor(first.dtype(), shape);
    for (int64_t i = 0; i < row_count; ++i) {
      std::ranges::copy(rows[i].at(name).bytes(), stacked.Rows(i, i + 1).bytes().begin());
    }
  }
  std::vector<Outputs> outputs(row_count);
  for (const Tensor& output : model.Run(batch)) {
    for (int64_t i = 0; i < row_count; ++i) outputs[i].push_back(output.Rows(i, i + 1));
  }
  return outputs;
}

}  // namespace catamount::scheduler
