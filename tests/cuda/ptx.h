// A model of the PTX instructions that the generated kernels use.
#pragma once

namespace catamount::testing {

/// A PtxHook for the current thread of the current Cluster. `text` must have static storage. Throws
/// Error for an unknown instruction, or an address that is misaligned or out of bounds.
void ExecutePtx(const char* text, void* const* operands);

}  // namespace catamount::testing
