#include "backends/cpu/roofline.h"

#include <chrono>

#include "backends/cpu/microkernel.h"

namespace catamount::cpu {
namespace {

/// Returns the minimum time of `work` over at least four runs and at least `min_duration`.
template <class Work>
double MeasureMinSeconds(const Work& work, std::chrono::milliseconds min_duration = {}) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point end = Clock::now() + min_duration;
  Clock::duration min_time = Clock::duration::max();
  for (int run = 0; run < 4 || Clock::now() < end; ++run) {
    const Clock::time_point start = Clock::now();
    work();
    min_time = std::min(min_time, Clock::now() - start);
  }
  return std::chrono::duration<double>(min_time).count();
}

/// Times an f32 GEMM that stays in the L1 cache, and so runs at peak throughput.
double MeasureSecondsPerCycle() {
  constexpr int64_t kRows = 96;
  constexpr int64_t kDepth = 192;
  constexpr int64_t kVectors = 2;
  constexpr int64_t kMaxColumns = kVectors * kCacheLineBytes / sizeof(float);
  alignas(kCacheLineBytes) const std::array<float, kDepth * kMaxColumns> zeros{};
  std::array<float, kMaxColumns> output;
  std::array<const void*, kRows> row_pointers;
  row_pointers.fill(zeros.data());
  const GemmProblem problem{kRows, 1,  kDepth, kMaxColumns, OperandType::kFloat32,
                            false, {}, false,  true};
  const GemmMicrokernel& gemm = *MicrokernelSelector(GetHostTarget()).Select(problem).microkernel;
  const GemmArgs args{.lhs = {.pointers = row_pointers.data(), .depth = kDepth},
                      .rhs = zeros.data(),
                      .rows = kRows,
                      .columns = kVectors * gemm.lanes(),
                      .epilogue = {.out = {output.data()}}};
  // Some CPUs take milliseconds to power up their vector units.
  constexpr std::chrono::milliseconds kWarmUp(25);
  return MeasureMinSeconds([&] { (*gemm.kernel)[GetHostIsa()](args); }, kWarmUp) /
         (kRows * kDepth * kVectors / gemm.throughput);
}

/// Reads one byte of each cache line of the weights, from whichever cache or memory holds them all.
double MeasureSecondsPerWeightByte(const Schedule& schedule) {
  std::vector<std::span<const std::byte>> weights;
  size_t total_bytes = 1;
  for (const auto& blob : schedule.constants)
    total_bytes += weights.emplace_back(blob->bytes()).size();
  const auto read_weights = [&] {
    for (const std::span<const volatile std::byte> bytes : weights) {
      for (size_t offset = 0; offset < bytes.size(); offset += kCacheLineBytes) {
        [[maybe_unused]] const std::byte byte = bytes[offset];
      }
    }
  };
  return MeasureMinSeconds(read_weights) / static_cast<double>(total_bytes);
}

}  // namespace

Roofline::Roofline(const Schedule& schedule, int core_count) : schedule_(schedule) {
  static const double seconds_per_cycle = MeasureSecondsPerCycle();
  seconds_per_cycle_ = seconds_per_cycle / core_count;
  seconds_per_weight_byte_ = MeasureSecondsPerWeightByte(schedule) / core_count;
}

StepTime Roofline::Describe(const StepInfo& step) const {
  double bytes = CountBytes(step.writes);
  for (const Access& read : step.reads) bytes += CountBytes(read);
  const double memory = std::max(bytes / kCacheLineBytes * seconds_per_cycle_,
                                 static_cast<double>(step.weight_bytes) * seconds_per_weight_byte_);
  const double compute = step.multiply_cycles * seconds_per_cycle_;
  return {.layer = step.layer,
          .kernel = step.kernel,
          .multiply_adds = step.multiply_adds,
          .floor_seconds = std::max(memory, compute),
          .memory_bound = memory > compute};
}

double Roofline::CountBytes(const Access& access) const {
  const auto bytes = static_cast<double>(schedule_.buffers[access.buffer()].size_bytes);
  // One input of an in-place concatenation covers only some of the buffer's columns.
  return access.dependency ? bytes * static_cast<double>(access.matrix.columns) /
                                 static_cast<double>(access.matrix.stride)
                           : bytes;
}

}  // namespace catamount::cpu
