#pragma once

#include <map>
#include <span>
#include <string>

#include "backends/gpu/device.h"

namespace catamount::gpu {

/// Compiles the candidate kernels of `steps` for a stream, in one batch and each source only once.
class KernelCompiler {
 public:
  KernelCompiler(std::span<const Step> steps, Stream& stream, ThreadPool& pool);

  const Launcher& GetLauncher(const Kernel& kernel) const { return launchers_.at(kernel.name); }

 private:
  std::map<std::string, Launcher> launchers_;  ///< By Kernel::name.
};

}  // namespace catamount::gpu
