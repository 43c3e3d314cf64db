#include "backends/executable.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "base/check.h"
#include "catamount/transfer.h"
#include "graph/interpreter.h"

namespace catamount {
namespace {

using Clock = std::chrono::steady_clock;

Graph BindInputs(const Graph& graph, const Bindings& bindings) {
  try {
    return graph.Bind(bindings);
  } catch (const ModelError& error) {
    std::vector<std::string> inputs;
    for (const Node* input : graph.inputs()) {
      const Dims dims = Substitute(input->types()[0].dims, bindings);
      inputs.push_back(fmt::format("'{}' of shape {}", input->name(), ToString(dims)));
    }
    Fail<InputError>("the model cannot take {}: {}", fmt::join(inputs, " with "), error.what());
  }
}

/// Returns an observer that appends the time of each layer to `times`, unless that is null.
Observer MakeLayerTimer(std::vector<StepTime>* times) {
  if (times == nullptr) return nullptr;
  return [times, last = Clock::now()](const Node& node, std::span<const Tensor>) mutable {
    const std::chrono::duration<double> elapsed = Clock::now() - last;
    if (IsLayer(node)) {
      times->push_back(
          {node.name(), fmt::format("reference {}", GetName(node.op())), 0, elapsed.count()});
    }
    last = Clock::now();
  };
}

Tensor CloneOnHost(const Tensor& tensor) {
  Tensor clone(tensor.dtype(), tensor.shape());
  CopyTensor(tensor, clone);
  return clone;
}

}  // namespace

Executable::Executable(const Graph& graph, const Bindings& bindings, const Backend* backend,
                       int cores, WeightStore& weights)
    : input_check_(graph), slot_count_(graph.inputs().size()) {
  Partition partition = bindings.empty() ? PartitionGraph(graph, backend)
                                         : PartitionGraph(BindInputs(graph, bindings), backend);
  output_sources_ = std::move(partition.outputs);
  for (Segment& segment : partition.segments) {
    Stage& stage = stages_.emplace_back(Stage{.inputs = std::move(segment.inputs)});
    if (segment.backend == nullptr) {
      // The interpreter's results may alias its operands, so no output takes them without a copy.
      stage.graph = std::move(segment.graph);
      slot_count_ += stage.graph.outputs().size();
      continue;
    }
    stage.plan = segment.backend->MakePlan(segment.graph, cores, weights);
    stage.accepts_device_tensors = segment.backend->host() != nullptr;
    for (const Node* output : segment.graph.outputs()) {
      stage.outputs.emplace_back(output->input(0).dtype(), GetShape(output->input(0)));
      for (size_t i = 0; i < output_sources_.size(); ++i) {
        const Slot* slot = std::get_if<Slot>(&output_sources_[i]);
        if (slot != nullptr && std::cmp_equal(*slot, slot_count_)) owning_outputs_[*slot] = i;
      }
      ++slot_count_;
    }
  }
}

std::vector<Tensor> Executable::Run(std::span<const Tensor> inputs, ThreadPool& pool,
                                    std::vector<StepTime>* times,
                                    std::unique_lock<std::mutex>* lock,
                                    const PreallocatedOutputs& preallocated) const {
  input_check_.Run(inputs, pool);
  std::vector<Tensor> slots;
  slots.reserve(slot_count_);
  slots.assign(inputs.begin(), inputs.end());
  const auto allocate_next_slot = [&](const Stage& stage, DType dtype, const Shape& shape) {
    const auto owner = owning_outputs_.find(static_cast<Slot>(slots.size()));
    if (owner != owning_outputs_.end() && preallocated.contains(owner->second)) {
      const Tensor& tensor = preallocated.at(owner->second);
      const bool is_writable = stage.accepts_device_tensors || tensor.device().is_host();
      if (is_writable && tensor.dtype() == dtype && tensor.shape() == shape) return tensor;
    }
    return Tensor(dtype, shape);
  };

  Bindings data_sizes;
  std::vector<Tensor> operands;
  for (const Stage& stage : stages_) {
    operands.clear();
    for (const Slot slot : stage.inputs) {
      operands.push_back(stage.accepts_device_tensors ? slots[slot]
                                                      : TransferTensor(slots[slot], {}));
    }
    if (stage.plan == nullptr) {
      if (lock != nullptr) lock->unlock();
      std::ranges::move(Interpret(stage.graph, operands, data_sizes, MakeLayerTimer(times)),
                        std::back_inserter(slots));
      if (lock != nullptr) *lock = pool.AcquireLock();
    } else {
      for (const auto& [dtype, shape] : stage.outputs) {
        slots.push_back(allocate_next_slot(stage, dtype, shape));
      }
      stage.plan->Run(operands, std::span(slots).last(stage.outputs.size()), pool, times);
    }
  }

  std::vector<Tensor> outputs;
  outputs.reserve(output_sources_.size());
  for (const auto& source : output_sources_) {
    if (const Slot* slot = std::get_if<Slot>(&source)) {
      const auto owner = owning_outputs_.find(*slot);
      const bool is_owner = owner != owning_outputs_.end() && owner->second == outputs.size();
      outputs.push_back(is_owner ? std::move(slots[*slot]) : CloneOnHost(slots[*slot]));
    } else {
      outputs.push_back(CloneOnHost(std::get<op::Constant>(source).Load()));
    }
  }
  return outputs;
}

}  // namespace catamount
