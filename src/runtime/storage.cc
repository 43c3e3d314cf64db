// Saving and loading a model.
#include <algorithm>
#include <cstdio>
#include <functional>
#include <map>
#include <tuple>

#include "backends/gpu/backend.h"
#include "base/check.h"
#include "base/option_names.h"
#include "graph/custom_operators.h"
#include "runtime/model_impl.h"
#include "runtime/stored_plans.h"
#include "runtime/task.h"

namespace catamount {
namespace {

/// Returns the packed weights that all loaded copies of a file share if it has no plan for
/// `backend`. A stored plan is shared through the page cache instead. Entries are keyed by their
/// contents, so a replaced file is harmless.
std::shared_ptr<SharedWeights> GetSharedWeights(const std::filesystem::path& path,
                                                const Backend& backend) {
  using Key = std::tuple<std::filesystem::path, std::filesystem::file_time_type, std::string>;
  static auto* const loaded = new std::map<Key, std::weak_ptr<SharedWeights>>;
  std::error_code ignored;
  const Key key = {std::filesystem::canonical(path, ignored),
                   std::filesystem::last_write_time(path, ignored), backend.packing()};
  auto fresh = std::make_shared<SharedWeights>(WeightStore());
  const auto lock = BlockForks();
  std::erase_if(*loaded, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<SharedWeights>& known = (*loaded)[key];
  if (auto weights = known.lock()) return weights;
  known = fresh;
  return fresh;
}

/// Any CPU target is replaced by the host CPU.
std::shared_ptr<const Backend> SelectBackend(const Artifact& artifact) {
  std::vector<std::string> targets = artifact.targets;
  if (targets == std::vector<std::string>{"reference"}) return nullptr;
  std::ranges::replace_if(targets, std::not_fn(gpu::IsTarget), "cpu");
  return targets.empty() ? FindBackend("cpu") : ChooseBackend(targets, artifact.on_cpu);
}

}  // namespace

void Model::Save(const std::filesystem::path& path) const {
  impl_->membership().CheckLoaded();
  Artifact artifact = impl_->artifact();
  std::vector<StoredPlan> known = std::exchange(artifact.plans, {});
  if (artifact.saves_plans) {
    PlanCache& plan_cache = impl_->plan_cache();
    if (plan_cache.backend() != nullptr) {
      known.push_back({{}, plan_cache.backend()->packing(), plan_cache.PackedWeights()});
    }
    std::vector<std::shared_ptr<const Backend>> backends(artifact.targets.size());
    std::ranges::transform(artifact.targets, backends.begin(), [&](const std::string& target) {
      return FindBackend(target, artifact.on_cpu);
    });
    artifact.plans = MakeStoredPlans(*artifact.graph, backends, known);
  }
  WriteArtifact(artifact, path);
}

std::vector<std::string> NeededOperators(const std::filesystem::path& artifact) {
  return GetCustomOpTypes(*ReadArtifact(artifact).graph);
}

Model Load(const std::filesystem::path& path, const LoadOptions& options) {
  const CoreGroup group = ChooseGroup(options.cores, options.group);
  Artifact artifact = ReadArtifact(path);
  if (options.task) {
    CheckTask(*artifact.graph, *options.task);
    artifact.task = options.task;
    artifact.is_task_inferred = false;
  }
  if (!GetCustomOpTypes(*artifact.graph).empty()) {
    artifact.graph = std::make_shared<const Graph>(WithErrorContext(
        path.string(), [&] { return BindCustomOperators(*artifact.graph, options.operators); }));
  }
  const auto backend = SelectBackend(artifact);
  const bool must_pack = backend != nullptr && FindPlan(artifact.plans, backend.get()) == nullptr;
  std::shared_ptr<Model::Impl> impl;
  try {
    impl = std::make_shared<Model::Impl>(std::move(artifact), backend, group,
                                         options.name.value_or(path.stem()),
                                         must_pack ? GetSharedWeights(path, *backend) : nullptr);
  } catch (const Error& error) {
    // These checks passed at compile time, so the error is in the file and not in the arguments.
    Fail("{} is damaged or from a newer release: {}", path.string(), error.what());
  }

  if (must_pack && backend->host() == nullptr && !impl->artifact().plans.empty()) {
    const std::string warning = fmt::format(
        "{} was planned for another CPU or release, so it is planned again; for a faster start, "
        "compile it for '{}' with {}",
        path.string(), backend->target(), kTargetsOption);
    std::fprintf(stderr, "catamount: warning: %s\n", EscapeControlCharacters(warning).c_str());
  }
  return Model(std::move(impl));
}

}  // namespace catamount
