#include "catamount/transfer.h"

#include <algorithm>

#include "backends/gpu/device.h"
#include "base/check.h"

namespace catamount {

void CopyTensor(const Tensor& from, Tensor to) {
  if (from.dtype() != to.dtype() || from.shape() != to.shape()) {
    Fail<InputError>("expected a destination of {}, but got {}", ToString(GetTensorType(from)),
                     ToString(GetTensorType(to)));
  }
  if (from.device().is_host() && to.device().is_host()) {
    std::ranges::copy(from.bytes(), to.bytes().begin());
    return;
  }
  const bool is_download = to.device().is_host();
  const Tensor source = is_download ? from : TransferTensor(from, {});
  const auto stream = gpu::OpenDevice((is_download ? from : to).device()).CreateStream();
  ThreadPool pool(1);
  if (is_download) {
    stream->CopyToHost(gpu::GetAddress(source), to.bytes(), pool);
  } else {
    stream->CopyToDevice(source.bytes(), gpu::GetAddress(to), pool);
  }
  stream->Synchronize(pool);
}

Tensor TransferTensor(const Tensor& tensor, DeviceId device) {
  if (tensor.device() == device) return tensor;
  const std::shared_ptr<void> allocation =
      device.is_host() ? nullptr : gpu::OpenDevice(device).Allocate(tensor.size_bytes()).allocation;
  Tensor copy = device.is_host() ? Tensor(tensor.dtype(), tensor.shape())
                                 : Tensor::Borrow(tensor.dtype(), tensor.shape(), allocation.get(),
                                                  allocation, device);
  CopyTensor(tensor, copy);
  return copy;
}

}  // namespace catamount
