#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "backends/executable.h"
#include "cores/fork.h"

namespace catamount {

/// Packed weights that replicas of a model share. Planning locks `mutex`.
struct SharedWeights {
  explicit SharedWeights(WeightStore packed) : store(std::move(packed)) {}

  WeightStore store;
  PerProcess<std::mutex> mutex;
};

/// Runs a graph on inputs of any valid shapes, with an LRU cache of plans keyed by those shapes.
///
/// It is thread-safe: the thread pool's lock guards its state.
class PlanCache {
 public:
  static constexpr size_t kMaxPlans = 32;

  /// A null `backend` selects the interpreter. `packed` are weights in the back end's
  /// packing, which plans use instead of packing their own. Nothing is planned yet.
  PlanCache(std::shared_ptr<const Graph> graph, std::shared_ptr<const Backend> backend,
            std::shared_ptr<ThreadPool> thread_pool,
            const std::vector<WeightStore::Entry>& packed = {});
  PlanCache(std::shared_ptr<const Graph> graph, std::shared_ptr<const Backend> backend,
            std::shared_ptr<ThreadPool> thread_pool, std::shared_ptr<SharedWeights> weights);

  const Graph& graph() const { return *graph_; }
  const std::shared_ptr<const Backend>& backend() const { return backend_; }
  const std::shared_ptr<ThreadPool>& thread_pool() const { return thread_pool_; }
  const std::shared_ptr<SharedWeights>& weights() const { return weights_; }

  /// `inputs` are in the graph's order. Throws InputError unless they match its types. The rest is
  /// as in Executable::Run.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, std::vector<StepTime>* times = nullptr,
                          const PreallocatedOutputs& preallocated = {});

  /// Plans now, rather than in the first run, if the inputs have only one possible shape.
  void PlanIfStatic();
  void DropPlans();

  /// Returns the packed weights that live plans use, including those of replicas.
  std::vector<WeightStore::Entry> PackedWeights();

 private:
  struct Entry {
    std::vector<Shape> shapes;
    std::shared_ptr<const Executable> executable;
    uint64_t last_use = 0;
  };

  bool Matches(const Entry& entry, std::span<const Tensor> inputs) const;
  Entry& AddEntry(const Bindings& bindings);

  std::shared_ptr<const Graph> graph_;
  std::shared_ptr<const Backend> backend_;
  std::shared_ptr<ThreadPool> thread_pool_;
  std::shared_ptr<SharedWeights> weights_;
  std::vector<Entry> entries_;
  uint64_t run_count_ = 0;
};

}  // namespace catamount
