#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <variant>
#include <vector>

#include "backends/finite_inputs.h"
#include "backends/partition.h"

namespace catamount {

/// The caller's tensors for some of a graph's outputs, by output index.
using PreallocatedOutputs = std::map<size_t, Tensor>;

/// A graph that is bound to one set of input shapes: its segments, and their plans.
class Executable {
 public:
  /// `bindings` gives every symbol of the inputs. A null `backend` selects the interpreter. Throws
  /// InputError, naming the layer, if the shapes are invalid.
  Executable(const Graph& graph, const Bindings& bindings, const Backend* backend, int cores,
             WeightStore& weights);

  /// Returns outputs that alias no input, constant or other output. An output is its entry in
  /// `preallocated` only if a plan could write that directly. With `times`, it appends the time of
  /// each step. Throws InputError for a NaN or an infinity that would be quantized.
  ///
  /// The caller holds the lock of `pool`. If given as `lock`, it is released while the interpreter
  /// runs, since a custom operator may run another model.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, ThreadPool& pool,
                          std::vector<StepTime>* times,
                          std::unique_lock<std::mutex>* lock = nullptr,
                          const PreallocatedOutputs& preallocated = {}) const;

 private:
  struct Stage {
    std::vector<Slot> inputs;
    /// Either a plan and the outputs to allocate for it, or a graph to interpret.
    std::unique_ptr<Plan> plan;
    std::vector<std::pair<DType, Shape>> outputs;
    Graph graph;
    bool accepts_device_tensors = false;
  };

  FiniteInputCheck input_check_;
  std::vector<Stage> stages_;
  std::vector<std::variant<Slot, op::Constant>> output_sources_;
  /// For each slot that a plan writes, the index of the output that takes it without a copy.
  std::map<Slot, size_t> owning_outputs_;
  size_t slot_count_ = 0;
};

}  // namespace catamount
