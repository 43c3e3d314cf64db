#pragma once

#include <map>
#include <optional>
#include <string>

#include "backends/gpu/allocator.h"
#include "backends/gpu/kernel_compiler.h"

namespace catamount::gpu {

/// Returns the seconds of one run of `command`, from a captured graph of `repeat_count` runs.
double TimeCommand(const Command& command, int repeat_count, Stream& stream, ThreadPool& pool);
/// Returns a repeat count that amortizes the graph launch latency over runs of `seconds` each.
int GetRepeatCount(double seconds);

/// Selects the fastest kernel or library call for each step by timing them on the device.
class Autotuner {
 public:
  /// `forced_candidate` is as DebugOptions::candidate.
  Autotuner(const BufferAllocator& allocator, const KernelCompiler& compiler, Stream& stream,
            ThreadPool& pool, std::optional<size_t> forced_candidate = {})
      : allocator_(allocator),
        compiler_(compiler),
        stream_(stream),
        pool_(pool),
        forced_candidate_(forced_candidate) {}

  /// Returns the command for `step` and its profile label. It may run the step's candidates, so
  /// the earlier steps must have run. Steps with the same candidates are timed only once.
  std::pair<Command, std::string> Tune(const Step& step);

 private:
  struct Candidate {
    Launcher launcher;
    size_t index = 0;  ///< Into the step's kernels or library_gemms.
    bool is_library = false;
  };

  Candidate SelectCandidate(const Step& step);
  Command Bind(const Step& step, const Candidate& candidate) const;
  bool PropagatesNan(const Step& step, const Candidate& candidate);

  const BufferAllocator& allocator_;
  const KernelCompiler& compiler_;
  Stream& stream_;
  ThreadPool& pool_;
  std::optional<size_t> forced_candidate_;
  std::map<std::string, Candidate> selections_;
};

}  // namespace catamount::gpu
