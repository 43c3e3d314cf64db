#include "backends/gpu/device_executable.h"

#include "backends/gpu/autotuner.h"
#include "base/check.h"
#include "graph/reference_loops.h"
#include "graph/values.h"

namespace catamount::gpu {
namespace {

/// Removes the kernels other than DebugOptions::candidate, so that they are not compiled.
Schedule PruneCandidates(Schedule schedule, std::optional<size_t> candidate) {
  if (!candidate) return schedule;
  for (Step& step : schedule.steps) {
    if (*candidate < step.kernels.size()) step.library_gemms.clear();
    step.kernels = {step.kernels[*candidate % step.kernels.size()]};
  }
  return schedule;
}

}  // namespace

DeviceExecutable::DeviceExecutable(Schedule schedule, Device& device, const DebugOptions& options,
                                   std::span<const Tensor> tuning_inputs, ThreadPool& pool)
    : schedule_(PruneCandidates(std::move(schedule), options.candidate)),
      device_(device),
      stream_(device.CreateStream()),
      allocator_(schedule_, device, options.isolate_buffers, pool) {
  const KernelCompiler compiler(schedule_.steps, *stream_, pool);
  Autotuner autotuner(allocator_, compiler, *stream_, pool, options.candidate);
  CopyInputs(tuning_inputs, pool);
  for (const Step& step : schedule_.steps) {
    auto [command, label] = autotuner.Tune(step);
    commands_.emplace_back(std::move(command))();
    step_times_.push_back({step.layer, std::move(label), step.multiply_adds});
  }
  ClearOverflowFlag(pool);
  graph_ = stream_->CaptureGraph(commands_);
}

void DeviceExecutable::CheckDevice(const Tensor& tensor) const {
  if (tensor.device().is_host() || tensor.device() == device_.id()) return;
  Fail<InputError>("expected a tensor on cpu or {}, but got one on {}; move it with TransferTensor",
                   ToString(device_.id()), ToString(tensor.device()));
}

void DeviceExecutable::ClearOverflowFlag(ThreadPool& pool) {
  static constexpr int32_t kZero = 0;
  if (const auto& flag = schedule_.overflow_flag) {
    stream_->CopyToDevice(std::as_bytes(std::span(&kZero, 1)), allocator_.GetAddress(*flag), pool);
  }
  stream_->Synchronize(pool);
}

void DeviceExecutable::CopyInputs(std::span<const Tensor> inputs, ThreadPool& pool) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].device().is_host()) {
      stream_->CopyToDevice(inputs[i].bytes(), allocator_.inputs()[i], pool);
    } else {
      CheckDevice(inputs[i]);
      stream_->CopyOnDevice(GetAddress(inputs[i]), allocator_.inputs()[i], inputs[i].size_bytes());
    }
  }
}

void DeviceExecutable::Enqueue(std::span<const Tensor> inputs, ThreadPool& pool) {
  CopyInputs(inputs, pool);
  graph_();
}

bool DeviceExecutable::Synchronize(std::span<Tensor> outputs, ThreadPool& pool) {
  // No copy may be pending when this throws, because its destination would be freed.
  for (const Tensor& output : outputs) CheckDevice(output);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Address& result = allocator_.outputs()[i];
    if (outputs[i].device().is_host()) {
      stream_->CopyToHost(result, outputs[i].bytes(), pool);
    } else {
      stream_->CopyOnDevice(result, GetAddress(outputs[i]), outputs[i].size_bytes());
    }
  }
  int32_t has_overflow = 0;
  if (const auto& flag = schedule_.overflow_flag) {
    stream_->CopyToHost(allocator_.GetAddress(*flag),
                        std::as_writable_bytes(std::span(&has_overflow, 1)), pool);
  }
  stream_->Synchronize(pool);
  if (has_overflow != 0) ClearOverflowFlag(pool);
  return has_overflow == 0;
}

bool DeviceExecutable::Run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                           ThreadPool& pool, std::vector<StepTime>* times) {
  if (times == nullptr) {
    Enqueue(inputs, pool);
    return Synchronize(outputs, pool);
  }
  bool is_valid = false;
  const double input_seconds = stream_->MeasureSeconds([&] { CopyInputs(inputs, pool); }, pool);
  const double step_seconds = stream_->MeasureSeconds(graph_, pool);
  const double output_seconds =
      stream_->MeasureSeconds([&] { is_valid = Synchronize(outputs, pool); }, pool);
  if (!is_valid) return false;
  times->push_back({"inputs", "transfer", 0, input_seconds});
  AppendStepTimes(step_seconds, pool, *times);
  times->push_back({"outputs", "transfer", 0, output_seconds});
  return true;
}

/// Steps overlap in a run, so `total_seconds` is divided in proportion to their isolated times.
void DeviceExecutable::AppendStepTimes(double total_seconds, ThreadPool& pool,
                                       std::vector<StepTime>& times) {
  double sum = 0;
  for (size_t i = 0; i < commands_.size(); ++i) {
    const auto measure = [&](int count) {
      return TimeCommand(commands_[i], count, *stream_, pool);
    };
    double& seconds = step_times_[i].seconds;
    if (seconds == 0) seconds = measure(GetRepeatCount(measure(1)));
    sum += seconds;
  }
  for (const StepTime& step : step_times_) times.emplace_back(step).seconds *= total_seconds / sum;
}

Tensor DeviceExecutable::ReadValue(Value value, ThreadPool& pool) {
  const View& view = schedule_.views.at(value);
  Tensor tensor(value.dtype(), GetShape(value));
  if (tensor.size() == 0) return tensor;
  Tensor buffer(view.storage == StorageType::kFloat16 ? DType::kFloat16 : value.dtype(),
                {schedule_.buffers[view.buffer].size_bytes / view.element_size()});
  stream_->Synchronize(pool);
  // A temporary stream frees its staging memory afterwards.
  const std::unique_ptr<Stream> reader = device_.CreateStream();
  reader->CopyToHost(allocator_.GetAddress({.buffer = view.buffer}), buffer.bytes(), pool);
  reader->Synchronize(pool);
  GatherStrided(buffer.ConvertedTo(value.dtype()), view.offset, view.strides, tensor);
  return tensor;
}

}  // namespace catamount::gpu
