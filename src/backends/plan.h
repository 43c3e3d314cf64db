#pragma once

#include <span>
#include <vector>

#include "catamount/profile.h"
#include "catamount/tensor.h"
#include "cores/thread_pool.h"

namespace catamount {

/// A back end's executable form of a graph with static shapes. It does not refer to the graph.
///
/// The caller of each method holds the lock of `thread_pool`. `inputs` and `outputs` have the
/// graph's types and order, and are in host memory or on the plan's device.
class Plan {
 public:
  virtual ~Plan() = default;

  /// Computes `outputs` and waits for them. With `times`, it also appends the time of each step, at
  /// some cost in speed.
  virtual void Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                   ThreadPool& thread_pool, std::vector<StepTime>* times) const = 0;

  /// The two halves of Run. A GPU plan enqueues its work on its own stream, and `outputs` are valid
  /// after Synchronize, which must precede its next run. Other plans complete in Enqueue.
  virtual void Enqueue(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                       ThreadPool& thread_pool) const {
    Run(inputs, outputs, thread_pool, nullptr);
  }
  virtual void Synchronize(ThreadPool& /*thread_pool*/) const {}
};

}  // namespace catamount
