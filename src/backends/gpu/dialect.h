// The macros that hide the differences between CUDA C and OpenCL C from kernel source.
#pragma once

#include <span>
#include <string>

#include "backends/gpu/schedule.h"

namespace catamount::gpu {

/// Returns a translation unit that defines `kernels` in the device's language.
std::string GenerateProgramSource(std::span<const Kernel* const> kernels,
                                  const DeviceProperties& properties);

}  // namespace catamount::gpu
