// The probe, which checks a new executable against the CPU, and the guards for fp16's range.
#pragma once

#include <span>
#include <vector>

#include "backends/gpu/device_executable.h"

namespace catamount::gpu {

/// Returns seeded random inputs for `graph`.
std::vector<Tensor> MakeProbeInputs(const Graph& graph);

/// Runs `inputs` through `executable`, which was lowered from `graph`, and on the CPU. Returns
/// false if a value is outside the range of fp16. For any other mismatch, it throws an Error that
/// names the layer.
bool CheckAgainstCpu(const Graph& graph, DeviceExecutable& executable,
                     std::span<const Tensor> inputs, ThreadPool& pool);

/// Whether a half layer has weights large enough to amplify fp16's underflow in the layers before
/// it past bfloat16's rounding error, as where it undoes a tiny gain of some channels.
bool AmplifiesUnderflow(const Graph& graph);

/// Whether a sample of the batch is nonzero, but too small throughout for fp16 to be accurate.
bool HasUnderflowingSample(const Tensor& tensor);

}  // namespace catamount::gpu
