// Copying tensors between host memory and GPUs. Each call waits for its copy.
#pragma once

#include "catamount/tensor.h"

namespace catamount {

/// Returns `tensor` if it is on `device`, and otherwise a copy there. `{}` means the host.
Tensor TransferTensor(const Tensor& tensor, DeviceId device);

/// Copies the elements of `from` into the memory of `to`. Each may be on any device. Throws
/// InputError unless they have the same type and shape.
void CopyTensor(const Tensor& from, Tensor to);

}  // namespace catamount
