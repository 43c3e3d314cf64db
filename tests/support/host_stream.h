#pragma once

#include <algorithm>

#include "backends/gpu/device.h"

namespace catamount::testing {

inline std::byte* GetHostPointer(const gpu::Address& address) {
  return static_cast<std::byte*>(address.allocation.get()) + address.offset;
}

/// The transfers of a simulated GPU whose allocations are host memory. They complete immediately.
class HostStream : public gpu::Stream {
 public:
  void CopyToDevice(std::span<const std::byte> from, const gpu::Address& to,
                    ThreadPool& /*pool*/) override {
    std::ranges::copy(from, GetHostPointer(to));
  }
  void CopyToHost(const gpu::Address& from, std::span<std::byte> to,
                  ThreadPool& /*pool*/) override {
    std::copy_n(GetHostPointer(from), to.size(), to.begin());
  }
  void CopyOnDevice(const gpu::Address& from, const gpu::Address& to, size_t bytes) override {
    std::copy_n(GetHostPointer(from), bytes, GetHostPointer(to));
  }
  void Synchronize(ThreadPool& /*pool*/) override {}
};

}  // namespace catamount::testing
