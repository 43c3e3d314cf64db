#include "backends/cpu/plan.h"

#include <mutex>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/step_profiler.h"
#include "backends/cpu/task_split.h"

namespace catamount::cpu {
namespace {

/// Assigns the arena offsets of the temporary buffers, and returns the arena's size in bytes.
int64_t AssignArenaOffsets(Schedule& schedule, int core_count) {
  for (Buffer& buffer : schedule.buffers) {
    if (buffer.is_temporary() && buffer.storage == StorageType::kUint8) {
      buffer.size_bytes += kLhsPaddingBytes;
    }
  }
  std::vector<BufferUses> uses;
  for (const auto& step : schedule.steps) {
    uses.push_back({{}, {step->info.writes.buffer()}, step->info.may_overwrite});
    for (const Access& read : step->info.reads) uses.back().reads.push_back(read.buffer());
  }
  constexpr int64_t kSameSizeReuseBytes = 16 << 20;
  return PlanArena(schedule.buffers, uses,
                   {kCacheLineBytes, core_count > 1 ? kSameSizeReuseBytes : 0});
}

class CpuPlan final : public Plan {
 public:
  CpuPlan(Schedule schedule, int core_count) : schedule_(std::move(schedule)) {
    for (const auto& step : schedule_.steps) {
      const TaskSplit split = splits_.emplace_back(ChooseTaskSplit(step->info, core_count));
      task_counts_.push_back(static_cast<int>(split.rows * split.columns));
      scratch_bytes_ = std::max(scratch_bytes_, step->info.scratch.size_bytes());
    }
    layout_.Allocate<std::byte>(AssignArenaOffsets(schedule_, core_count));
    addresses_offset_ = layout_.Allocate<std::byte*>(std::ssize(schedule_.buffers));
  }

  void Run(std::span<const Tensor> inputs, std::span<Tensor> outputs, ThreadPool& pool,
           std::vector<StepTime>* times) const override {
    std::byte* memory = pool.GetMemory(layout_.size_bytes() + scratch_bytes_ * pool.size());
    auto** addresses = reinterpret_cast<std::byte**>(memory + addresses_offset_);
    for (size_t i = 0; i < schedule_.buffers.size(); ++i) {
      addresses[i] = GetAddress(schedule_.buffers[i], memory, inputs, outputs);
    }
    const Frame frame{addresses, memory + layout_.size_bytes()};
    if (times == nullptr) return pool.Run(PlanJob(*this, frame, nullptr));

    std::call_once(roofline_once_, [&] { roofline_.emplace(schedule_, pool.size()); });
    StepProfiler profiler(schedule_, pool.size());
    pool.Run(PlanJob(*this, frame, &profiler));
    profiler.AppendTimes(*times, *roofline_);
  }

 private:
  class PlanJob final : public Job {
   public:
    PlanJob(const CpuPlan& plan, Frame frame, StepProfiler* profiler)
        : plan_(plan), frame_(frame), profiler_(profiler) {}

    std::span<const int> stages() const override { return plan_.task_counts_; }

    void Run(int stage, int task, int worker) const noexcept override {
      const Step& step = *plan_.schedule_.steps[stage];
      const TaskSplit split = plan_.splits_[stage];
      step.Compute(Range{0, step.info.rows}.GetChunk(task % split.rows, split.rows),
                   Range{0, step.info.columns}.GetChunk(task / split.rows, split.columns),
                   {frame_.buffers, frame_.scratch + worker * plan_.scratch_bytes_,
                    profiler_ != nullptr ? profiler_->GetMemberSeconds(stage, worker) : nullptr});
      if (profiler_ != nullptr) profiler_->RecordTaskEnd(stage, worker);
    }

   private:
    const CpuPlan& plan_;
    Frame frame_;
    StepProfiler* profiler_;
  };

  std::byte* GetAddress(const Buffer& buffer, std::byte* arena, std::span<const Tensor> inputs,
                        std::span<Tensor> outputs) const {
    if (buffer.is_temporary()) return arena + buffer.arena_offset;
    if (buffer.kind == Buffer::Kind::kOutput) return outputs[buffer.index].bytes().data();
    // No step writes to an input or a constant.
    return const_cast<std::byte*>(buffer.kind == Buffer::Kind::kInput
                                      ? inputs[buffer.index].bytes().data()
                                      : schedule_.constants[buffer.index]->bytes().data());
  }

  Schedule schedule_;
  std::vector<TaskSplit> splits_;
  std::vector<int> task_counts_;
  // The pool's memory holds the arena, the buffers' addresses, and then each worker's scratch.
  ScratchLayout layout_;
  int64_t addresses_offset_ = 0;
  int64_t scratch_bytes_ = 0;
  // Measured at the first profiled run.
  mutable std::once_flag roofline_once_;
  mutable std::optional<Roofline> roofline_;
};

}  // namespace

std::unique_ptr<Plan> MakePlan(Schedule schedule, int core_count) {
  return std::make_unique<CpuPlan>(std::move(schedule), core_count);
}

}  // namespace catamount::cpu
