#include "scheduler/model_registry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <utility>

#include "base/cgroup.h"
#include "base/check.h"
#include "base/text.h"
#include "catamount/resources.h"
#include "scheduler/post_task.h"

namespace catamount::scheduler {
namespace {

constexpr size_t kMaxNameBytes = 200;

void CheckPlacement(const ReplicaPlacement& placement, int64_t group_count) {
  for (const int group : placement.groups) {
    Check<InputError>(group >= 0 && group < group_count, "there is no group {}; expected 0 to {}",
                      group, group_count - 1);
    Check<InputError>(std::ranges::count(placement.groups, group) == 1, "group {} is listed twice",
                      group);
  }
  const int64_t max_count = placement.groups.empty() ? group_count : std::ssize(placement.groups);
  const int count = placement.replica_count.value_or(1);
  Check<InputError>(count >= 1 && count <= max_count,
                    "expected 1 to {} replicas, one per group, but got {}", max_count, count);
}

/// Runs each replica once, so that no request pays for planning, and retains the arena it needs.
void WarmUpReplicas(std::span<Replica> replicas) {
  try {
    const NamedTensors inputs = replicas.front().model.SampleInputs();
    std::vector<std::future<size_t>> arena_sizes;
    for (const Replica& replica : replicas) {
      arena_sizes.push_back(PostTask(replica.model, [model = replica.model, inputs] {
        model.Run(inputs);
        return GetArenaBytes(model);
      }));
      // The other replicas reuse the weights that the first one packs.
      arena_sizes.front().wait();
    }
    for (size_t i = 0; i < replicas.size(); ++i) {
      size_t& retained_bytes = replicas[i].retained_arena_bytes;
      retained_bytes = std::max(retained_bytes, arena_sizes[i].get());
    }
  } catch (const InputError&) {
    return;  // Valid shapes or values are unknown until the first request.
  }
}

}  // namespace

void CheckModelName(std::string_view name) {
  Check<InputError>(!name.empty() && name.size() <= kMaxNameBytes && !name.starts_with('.') &&
                        name.find('/') == std::string_view::npos &&
                        EscapeControlCharacters(name) == name && IsUtf8Text(name),
                    "invalid model name '{}': expected 1 to {} bytes of printable UTF-8, without "
                    "'/' or a leading '.'",
                    name, kMaxNameBytes);
}

ModelRegistry::ModelRegistry(SchedulerOptions options)
    : options_(std::move(options)),
      budget_(std::make_shared<MemoryBudget>(options_.max_memory.value_or(GetMemoryLimit()))),
      group_loads_(options_.groups.size()) {
  Check<InputError>(!options_.groups.empty(), "expected at least 1 core group, but got 0");
  for (auto& load : group_loads_) load = std::make_shared<std::atomic<int>>();
  for (const auto& entry : options_.placements) {
    WithErrorContext(entry.first.empty() ? "all models" : entry.first,
                     [&] { CheckPlacement(entry.second, std::ssize(options_.groups)); });
  }
}

std::vector<int> ModelRegistry::AssignGroups(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  // A replacement keeps the groups of the model that it replaces.
  if (models_.contains(name)) return FindModel(name).info.groups;
  const auto& placements = options_.placements;
  const auto found = placements.find(placements.contains(name) ? name : "");
  auto [groups, replica_count] = found == placements.end() ? ReplicaPlacement() : found->second;
  if (groups.empty()) {
    groups.resize(options_.groups.size());
    std::iota(groups.begin(), groups.end(), 0);
  }
  if (replica_count) {
    std::ranges::rotate(groups, groups.begin() + static_cast<int>(next_group_ % groups.size()));
    groups.resize(*replica_count);
    next_group_ += groups.size();
  }
  return groups;
}

void ModelRegistry::Load(const std::string& name, const Model& model) {
  CheckModelName(name);
  const std::vector<int> groups = AssignGroups(name);
  const auto account = budget_->OpenAccount(MemoryBudget::Usage::kModel);
  MemoryReservation weight_memory(CountWeightBytes(model), account);
  CheckRunnable(model);

  // An arena up to this size is retained even if the warm-up run needed less.
  const size_t arena_bytes =
      std::min(size_t{64} << 20, budget_->capacity() / 16 / options_.groups.size());
  std::vector<Replica> replicas;
  replicas.reserve(groups.size());
  for (const int i : groups) {
    replicas.push_back({model.Replicate(options_.groups[i], name), arena_bytes, group_loads_[i]});
  }
  const MemoryAccountScope scope(account);
  WarmUpReplicas(replicas);
  const BatchingPlan batching = PlanDynamicBatching(replicas.front().model, options_.batching);

  const Description description = model.Describe();
  ModelInfo info = {.name = name,
                    .target = description.target,
                    .task = model.task(),
                    .accepts_images = !description.preprocessing.empty(),
                    .accepts_any_batch = description.any_batch,
                    .inputs = model.inputs(),
                    .outputs = model.outputs(),
                    .groups = groups,
                    .batch_sizes = batching.batch_sizes};
  auto loaded = std::make_unique<LoadedModel>(std::move(info), std::move(weight_memory));
  loaded->scheduler.emplace(std::move(replicas), batching, options_.max_queue_size, budget_.get());
  // The lock is released before `loaded`, by then the previous model, is drained and destroyed.
  const std::scoped_lock lock(mutex_);
  loaded.swap(models_[name]);
}

void ModelRegistry::Unload(const std::string& name) {
  std::unique_ptr<LoadedModel> removed;  // Destroyed after the lock is released.
  const std::scoped_lock lock(mutex_);
  removed = std::move(models_.extract(FindModel(name).info.name).mapped());
}

void ModelRegistry::SetDefault(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  default_name_ = name;
}

void ModelRegistry::Submit(std::string_view name, Request request) {
  const std::scoped_lock lock(mutex_);
  FindModel(name).scheduler->Submit(std::move(request));
}

std::string ModelRegistry::ResolveName(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  return FindModel(name).info.name;
}

ModelInfo ModelRegistry::GetInfo(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  return FindModel(name).info;
}

std::vector<ModelRegistry::Entry> ModelRegistry::ListModels() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Entry> entries;
  for (const auto& [name, model] : models_) {
    entries.insert(name == default_name_ ? entries.begin() : entries.end(),
                   {model->info, model->scheduler->GetStats()});
  }
  return entries;
}

ModelRegistry::LoadedModel& ModelRegistry::FindModel(std::string_view name) const {
  if (name.empty()) name = default_name_;
  if (name.empty() && models_.size() == 1) return *models_.begin()->second;
  if (const auto found = models_.find(name); found != models_.end()) return *found->second;

  std::vector<std::string> names;
  names.reserve(models_.size());
  for (const auto& entry : models_) names.push_back(fmt::format("'{}'", entry.first));
  const std::string choices =
      names.empty() ? "none is loaded" : fmt::format("the server has {}", fmt::join(names, ", "));
  if (name.empty()) Fail<ModelNotFoundError>("there is no default model; {}", choices);
  Fail<ModelNotFoundError>("there is no model '{}'; {}", name, choices);
}

}  // namespace catamount::scheduler
