#include "runtime/stored_plans.h"

#include <algorithm>

#include "backends/cost_estimator.h"
#include "backends/executable.h"

namespace catamount {
namespace {

/// Returns the plan for all of `backends` that have `packing`.
StoredPlan MakeStoredPlan(const Graph& graph, const std::string& packing,
                          std::span<const std::shared_ptr<const Backend>> backends,
                          std::span<const StoredPlan> known) {
  std::vector<WeightStore::Entry> packed;
  for (const StoredPlan& plan : known) {
    if (plan.packing != packing) continue;
    packed.insert(packed.end(), plan.weights.begin(), plan.weights.end());
  }
  WeightStore store(packed);

  // Targets with equal packings may still choose different kernels, so this stores the union.
  StoredPlan plan = {.packing = packing};
  std::vector<Executable> executables;
  for (const auto& backend : backends) {
    if (backend == nullptr || backend->packing() != packing) continue;
    if (std::ranges::find(plan.targets, backend->target()) != plan.targets.end()) continue;
    plan.targets.emplace_back(backend->target());
    executables.emplace_back(graph, Bindings(), backend.get(), /*cores=*/1, store);
  }
  plan.weights = store.GetLiveEntries();
  return plan;
}

}  // namespace

const StoredPlan* FindPlan(std::span<const StoredPlan> plans, const Backend* backend) {
  if (backend == nullptr) return nullptr;
  const auto found = std::ranges::find(plans, backend->packing(), &StoredPlan::packing);
  return found == plans.end() ? nullptr : &*found;
}

std::vector<StoredPlan> MakeStoredPlans(const Graph& graph,
                                        std::span<const std::shared_ptr<const Backend>> backends,
                                        std::span<const StoredPlan> known) {
  Graph bound;
  try {
    bound = graph.Bind(GetDefaultBindings(graph));
  } catch (const ModelError&) {
    return {};  // A plan is only a cache: the first run creates one for the actual shapes.
  }
  std::vector<StoredPlan> plans;
  for (const auto& backend : backends) {
    if (backend == nullptr || FindPlan(plans, backend.get()) != nullptr) continue;
    plans.push_back(MakeStoredPlan(bound, backend->packing(), backends, known));
  }
  return plans;
}

}  // namespace catamount
