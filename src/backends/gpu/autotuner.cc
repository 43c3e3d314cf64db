#include "backends/gpu/autotuner.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace catamount::gpu {

double TimeCommand(const Command& command, int repeat_count, Stream& stream, ThreadPool& pool) {
  constexpr int kSampleCount = 3;
  command();  // A library may initialize itself in its first call, which cannot be captured.
  const Command batch = stream.CaptureGraph(std::vector(repeat_count, command));
  double min_seconds = std::numeric_limits<double>::infinity();
  for (int i = 0; i < kSampleCount; ++i) {
    min_seconds = std::min(min_seconds, stream.MeasureSeconds(batch, pool));
  }
  return min_seconds / repeat_count;
}

int GetRepeatCount(double seconds) {
  return static_cast<int>(std::clamp(5e-4 / seconds, 2.0, 32.0));
}

std::pair<Command, std::string> Autotuner::Tune(const Step& step) {
  const std::string key = step.kernels[0].name + std::to_string(step.library_gemms.size());
  if (!selections_.contains(key)) selections_[key] = SelectCandidate(step);
  const std::string& label = selections_[key].launcher.label;
  return {Bind(step, selections_[key]),
          label.empty() ? step.summary : fmt::format("{} ({})", step.summary, label)};
}

Autotuner::Candidate Autotuner::SelectCandidate(const Step& step) {
  // No library call is faster than this, and finding one is slow.
  constexpr double kMinLibrarySeconds = 6e-6;
  std::vector<Candidate> candidates;
  candidates.reserve(step.kernels.size());
  for (const Kernel& kernel : step.kernels) {
    candidates.push_back({compiler_.GetLauncher(kernel), candidates.size()});
  }
  if (candidates.size() == 1 && step.library_gemms.empty()) return candidates[0];

  const int repeat_count =
      GetRepeatCount(TimeCommand(Bind(step, candidates[0]), 2, stream_, pool_));
  std::vector<double> seconds;
  const auto time_new_candidates = [&] {
    for (size_t i = seconds.size(); i < candidates.size(); ++i) {
      seconds.push_back(TimeCommand(Bind(step, candidates[i]), repeat_count, stream_, pool_));
    }
  };
  time_new_candidates();
  if (forced_candidate_ || std::ranges::min(seconds) > kMinLibrarySeconds) {
    for (size_t i = 0; i < step.library_gemms.size(); ++i) {
      for (Launcher& launcher : stream_.FindLibraryLaunchers(step.library_gemms[i])) {
        const Candidate candidate = {std::move(launcher), i, true};
        if (PropagatesNan(step, candidate)) candidates.push_back(candidate);
      }
    }
    time_new_candidates();
  }
  const size_t fastest = std::ranges::min_element(seconds) - seconds.begin();
  return candidates[forced_candidate_.value_or(fastest) % candidates.size()];
}

/// Some libraries' ReLU maps NaN to 0, which would hide both an invalid input and an overflow.
bool Autotuner::PropagatesNan(const Step& step, const Candidate& candidate) {
  const LibraryGemm& gemm = step.library_gemms[candidate.index];
  if (!gemm.applies_relu) return true;
  const Address input = allocator_.GetAddress(gemm.arguments[LibraryGemm::kInput]);
  const Address output = allocator_.GetAddress(gemm.arguments[LibraryGemm::kResult]);
  const DType dtype = gemm.storage == StorageType::kFloat16 ? DType::kFloat16 : DType::kFloat32;
  const Tensor nan = Tensor::Of<float>({}, {std::nanf("")}).ConvertedTo(dtype);
  Tensor saved(dtype, {});
  Tensor result(dtype, {});
  stream_.CopyToHost(input, saved.bytes(), pool_);
  stream_.Synchronize(pool_);
  stream_.CopyToDevice(nan.bytes(), input, pool_);
  Bind(step, candidate)();
  stream_.CopyToHost(output, result.bytes(), pool_);
  stream_.CopyToDevice(saved.bytes(), input, pool_);
  stream_.Synchronize(pool_);
  return std::isnan(result.ConvertedTo(DType::kFloat32).values<float>()[0]);
}

Command Autotuner::Bind(const Step& step, const Candidate& candidate) const {
  const auto bind = [&](const Launcher& launcher, std::span<const View> arguments) {
    std::vector<Address> addresses;
    for (const View& view : arguments) addresses.push_back(allocator_.GetAddress(view));
    return launcher.bind(addresses);
  };
  if (!candidate.is_library) {
    return bind(candidate.launcher, step.kernels[candidate.index].arguments);
  }
  const LibraryGemm& gemm = step.library_gemms[candidate.index];
  Command multiply = bind(candidate.launcher, gemm.arguments);
  if (!gemm.epilogue_kernel) return multiply;
  const Kernel& kernel = *gemm.epilogue_kernel;
  return [multiply, epilogue = bind(compiler_.GetLauncher(kernel), kernel.arguments)] {
    multiply();
    epilogue();
  };
}

}  // namespace catamount::gpu
