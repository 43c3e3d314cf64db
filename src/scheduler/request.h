// The scheduler's interface to tasks (Pipeline) and to transports (Request and the error types).
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <vector>

#include "catamount/error.h"
#include "catamount/model.h"
#include "scheduler/options.h"

namespace catamount::scheduler {

/// The outputs of one run, in the order of Model::outputs().
using Outputs = std::vector<Tensor>;

/// The task-specific stages around a request's runs. An item is the input of one run, such as one
/// image. The stages execute on a replica's core group and never on the submitting thread. Their
/// allocations are charged to the request, and a stage may be retried after a MemoryBudgetError.
/// Any other exception fails the request.
class Pipeline {
 public:
  virtual ~Pipeline() = default;

  /// At least 1.
  virtual int item_count() const { return 1; }
  /// Returns the model's inputs for one item. Calls for different items may be concurrent.
  virtual NamedTensors Preprocess(const Model& model, int item_index) = 0;
  /// Computes the result from the outputs of all items, and stores it for Request::on_complete.
  virtual void Postprocess(const Model& model, std::span<const Outputs> item_outputs) = 0;
};

struct Request {
  std::shared_ptr<Pipeline> pipeline;
  /// Called once on a core group's thread, unless the request is cancelled first. `error` is null
  /// on success. Otherwise other items may still be using `pipeline`. It must not throw.
  std::function<void(std::exception_ptr error)> on_complete;
  /// Cancels the request: its queue slot is freed, and no further stage starts.
  std::stop_token stop_token;
  /// A stage that would start later fails with DeadlineExceededError. The scheduler has no timer: a
  /// transport that responds exactly at the deadline cancels the request at that time.
  Clock::time_point deadline = Clock::time_point::max();
  Clock::time_point arrival_time = Clock::now();
  /// The memory that the transport has already charged for this request's body.
  size_t body_bytes = 0;
};

class ModelNotFoundError : public Error {
 public:
  using Error::Error;
};

class QueueFullError : public Error {
 public:
  using Error::Error;
};

class DeadlineExceededError : public Error {
 public:
  using Error::Error;
};

}  // namespace catamount::scheduler
