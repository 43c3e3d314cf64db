#pragma once

#include <string>

#include "backends/gpu/schedule.h"

namespace catamount::gpu::cuda {

/// Returns the cubin of `kernel`. It needs NVRTC, but no driver or GPU.
std::string CompileKernel(const Kernel& kernel, const DeviceProperties& properties);

}  // namespace catamount::gpu::cuda
