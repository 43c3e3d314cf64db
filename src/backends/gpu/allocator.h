#pragma once

#include <vector>

#include "backends/gpu/device.h"

namespace catamount::gpu {

/// Owns the device memory of a schedule's buffers: one arena for the temporaries, an allocation for
/// each input and output, and the constants, which it shares with other plans on the device.
class BufferAllocator {
 public:
  /// Uploads the constants that `device` lacks. With `isolate_buffers`, it uses no arena.
  BufferAllocator(const Schedule& schedule, Device& device, bool isolate_buffers, ThreadPool& pool);

  /// Returns the address of the first element of `view`.
  Address GetAddress(const View& view) const;
  const std::vector<Address>& inputs() const { return inputs_; }
  const std::vector<Address>& outputs() const { return outputs_; }

 private:
  std::vector<Address> addresses_;  ///< By BufferId.
  std::vector<Address> inputs_;
  std::vector<Address> outputs_;
};

}  // namespace catamount::gpu
