// Map kernels, in which each thread computes one vector of output elements independently.
#pragma once

#include "backends/gpu/kernels/epilogue.h"

namespace catamount::gpu {

/// Returns a kernel that passes the elements of `from`, in row-major order, through `epilogue`.
Kernel EmitCopyKernel(const View& from, const Epilogue& epilogue, const Planner& planner);
void EmitPad(const op::Pad& pad, const View& x, const Epilogue& epilogue, Planner& planner);
/// Lowers a fusion region that has no producer.
void LowerElementwise(const FusionRegion& region, Planner& planner);

}  // namespace catamount::gpu
