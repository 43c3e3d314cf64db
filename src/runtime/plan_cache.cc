#include "runtime/plan_cache.h"

#include <algorithm>

#include "graph/interpreter.h"

namespace catamount {

PlanCache::PlanCache(std::shared_ptr<const Graph> graph, std::shared_ptr<const Backend> backend,
                     std::shared_ptr<ThreadPool> thread_pool,
                     const std::vector<WeightStore::Entry>& packed)
    : PlanCache(std::move(graph), std::move(backend), std::move(thread_pool),
                std::make_shared<SharedWeights>(WeightStore(packed))) {}

PlanCache::PlanCache(std::shared_ptr<const Graph> graph, std::shared_ptr<const Backend> backend,
                     std::shared_ptr<ThreadPool> thread_pool,
                     std::shared_ptr<SharedWeights> weights)
    : graph_(std::move(graph)),
      backend_(std::move(backend)),
      thread_pool_(std::move(thread_pool)),
      weights_(std::move(weights)) {}

std::vector<Tensor> PlanCache::Run(std::span<const Tensor> inputs, std::vector<StepTime>* times,
                                   const PreallocatedOutputs& preallocated) {
  auto lock = thread_pool_->AcquireLock();
  const auto hit =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return Matches(entry, inputs); });
  Entry* entry = hit == entries_.end() ? nullptr : &*hit;
  if (entry == nullptr) {
    Bindings bindings;
    MatchInputs(*graph_, inputs, bindings);
    entry = &AddEntry(bindings);
  }
  entry->last_use = ++run_count_;
  const auto executable = entry->executable;  // It may be evicted while the lock is released.
  return executable->Run(inputs, *thread_pool_, times, &lock, preallocated);
}

void PlanCache::PlanIfStatic() {
  const auto is_static = [](const Node* input) { return IsStatic(input->types()[0].dims); };
  const auto lock = thread_pool_->AcquireLock();
  if (entries_.empty() && std::ranges::all_of(graph_->inputs(), is_static)) AddEntry({});
}

void PlanCache::DropPlans() {
  const auto lock = thread_pool_->AcquireLock();
  entries_.clear();
}

std::vector<WeightStore::Entry> PlanCache::PackedWeights() {
  const std::scoped_lock lock(*weights_->mutex);
  return weights_->store.GetLiveEntries();
}

bool PlanCache::Matches(const Entry& entry, std::span<const Tensor> inputs) const {
  if (inputs.size() != entry.shapes.size()) return false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = graph_->inputs()[i]->types()[0].dtype;
    if (inputs[i].shape() != entry.shapes[i] || inputs[i].dtype() != dtype) return false;
  }
  return true;
}

PlanCache::Entry& PlanCache::AddEntry(const Bindings& bindings) {
  const std::scoped_lock lock(*weights_->mutex);
  // The new plan is built before the eviction, so that it reuses the evicted plan's packed weights.
  Entry added = {.executable = std::make_shared<const Executable>(
                     *graph_, bindings, backend_.get(), thread_pool_->size(), weights_->store)};
  for (const Node* input : graph_->inputs()) {
    added.shapes.push_back(ToShape(Substitute(input->types()[0].dims, bindings)));
  }
  if (entries_.size() < kMaxPlans) return entries_.emplace_back(std::move(added));
  return *std::ranges::min_element(entries_, {}, &Entry::last_use) = std::move(added);
}

}  // namespace catamount
