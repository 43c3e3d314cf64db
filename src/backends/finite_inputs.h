// Rejects NaN and infinite inputs for which a quantized model would return finite results.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "cores/thread_pool.h"
#include "graph/graph.h"

namespace catamount {

/// Checks the float inputs whose non-finite elements would reach a Quantize, which saturates them.
class FiniteInputCheck {
 public:
  explicit FiniteInputCheck(const Graph& graph);

  /// Throws InputError, naming the input and the element. The caller holds the lock of
  /// `thread_pool`.
  void Run(std::span<const Tensor> inputs, ThreadPool& thread_pool) const;

 private:
  struct CheckedInput {
    size_t index;
    std::string name;
    bool allows_infinity;  ///< True for an attention mask, or an input that the model clamps.
  };

  std::vector<CheckedInput> inputs_;
};

}  // namespace catamount
