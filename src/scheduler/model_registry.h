#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/model_scheduler.h"

namespace catamount::scheduler {

/// A loaded model's immutable metadata.
struct ModelInfo {
  std::string name;
  std::string target;
  Task task = Task::kRaw;
  bool accepts_images = false;
  bool accepts_any_batch = false;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<int> groups;       ///< The indices of the core groups that hold its replicas.
  std::vector<int> batch_sizes;  ///< The sizes that dynamic batching uses.
};

/// Throws InputError unless `name` is valid both as a URL path segment and as a visible file name.
void CheckModelName(std::string_view name);

/// Named models that share core groups and a memory budget. Thread-safe. A lookup throws
/// ModelNotFoundError for an unknown name; the empty name selects the default model.
class ModelRegistry {
 public:
  struct Entry {
    ModelInfo info;
    ModelStats stats;
  };

  /// Throws InputError if a placement does not fit `options.groups`.
  explicit ModelRegistry(SchedulerOptions options);

  MemoryBudget& budget() const { return *budget_; }

  /// Replicates `model`, warms it up and serves it as `name`. A previous model of that name serves
  /// until then, and is drained before this returns. Throws if `model` is damaged or over budget.
  void Load(const std::string& name, const Model& model);
  /// Returns after the model has completed its accepted requests.
  void Unload(const std::string& name);
  /// Without this call, a default model exists only while exactly one model is loaded.
  void SetDefault(const std::string& name);

  /// See ModelScheduler::Submit.
  void Submit(std::string_view name, Request request);

  std::string ResolveName(std::string_view name) const;
  ModelInfo GetInfo(std::string_view name) const;
  /// The default model comes first.
  std::vector<Entry> ListModels() const;

 private:
  struct LoadedModel {
    ModelInfo info;
    MemoryReservation weight_memory;
    std::optional<ModelScheduler> scheduler;
  };

  std::vector<int> AssignGroups(const std::string& name);
  /// Requires mutex_.
  LoadedModel& FindModel(std::string_view name) const;

  SchedulerOptions options_;
  std::shared_ptr<MemoryBudget> budget_;
  std::vector<std::shared_ptr<std::atomic<int>>> group_loads_;

  /// Guards the members below. It is never held while a model is warmed up or drained.
  mutable std::mutex mutex_;
  size_t next_group_ = 0;
  std::string default_name_;
  std::map<std::string, std::unique_ptr<LoadedModel>, std::less<>> models_;
};

}  // namespace catamount::scheduler
