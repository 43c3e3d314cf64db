#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/allocator.h"
#include "backends/gpu/backend.h"

namespace catamount::gpu {

/// A schedule that is allocated, compiled and tuned on a device, with a stream of its own.
class DeviceExecutable {
 public:
  /// Runs each step once on `tuning_inputs`, and its candidates as often as timing them takes.
  DeviceExecutable(Schedule schedule, Device& device, const DebugOptions& options,
                   std::span<const Tensor> tuning_inputs, ThreadPool& pool);

  const Schedule& schedule() const { return schedule_; }

  /// Enqueues the copies of `inputs` and all steps, without waiting for the steps. Throws
  /// InputError for a tensor on another GPU.
  void Enqueue(std::span<const Tensor> inputs, ThreadPool& pool);
  /// Copies the first outputs.size() outputs, and waits for the stream. Returns false if a value
  /// overflowed fp16, which invalidates the outputs.
  bool Synchronize(std::span<Tensor> outputs, ThreadPool& pool);
  /// Enqueue and Synchronize. With `times`, a valid run also appends the time of each step.
  bool Run(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool& pool,
           std::vector<StepTime>* times = nullptr);

  // For running one step at a time.
  void CopyInputs(std::span<const Tensor> inputs, ThreadPool& pool);
  void EnqueueStep(size_t index) { commands_[index](); }
  Tensor ReadValue(Value value, ThreadPool& pool);

 private:
  void CheckDevice(const Tensor& tensor) const;
  void ClearOverflowFlag(ThreadPool& pool);
  void AppendStepTimes(double total_seconds, ThreadPool& pool, std::vector<StepTime>& times);

  Schedule schedule_;
  Device& device_;
  std::unique_ptr<Stream> stream_;
  BufferAllocator allocator_;
  std::vector<Command> commands_;  ///< One for each step.
  std::vector<StepTime> step_times_;
  Command graph_;  ///< All of `commands_`.
};

}  // namespace catamount::gpu
