// Translates the generated CUDA source into C++ for the host.
#pragma once

#include <span>
#include <string>

#include "backends/gpu/schedule.h"

namespace catamount::testing {

/// Executes the PTX in `text`, where %N stands for the variable at `operands[N]`.
using PtxHook = void (*)(const char* text, void* const* operands);
/// Calls a kernel with the pointers in `arguments`.
using KernelEntry = void(void* const* arguments);

/// A translation unit that exports a KernelEntry `enter_NAME` for each kernel. Inline assembly and
/// CUDA's intrinsics become calls of the PtxHook `ptx_hook`, which it also exports.
std::string TranslateToHost(std::span<const gpu::Kernel* const> kernels,
                            const gpu::DeviceProperties& properties);

}  // namespace catamount::testing
