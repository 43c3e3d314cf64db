#pragma once

#include "backends/gpu/device.h"

namespace catamount::testing {

/// A CUDA device that compiles kernels with the host's C++ compiler and runs them as fibers. An
/// access past the end of an allocation, or a misaligned one, ends the process.
class EmulatedDevice final : public gpu::Device {
 public:
  explicit EmulatedDevice(const gpu::DeviceProperties& properties)
      : Device({DeviceId::Type::kCuda, 0}), properties_(properties) {}

  std::string name() const override { return "CUDA emulator"; }
  gpu::DeviceProperties properties() const override { return properties_; }
  gpu::Address Allocate(int64_t bytes, bool is_output) override;
  std::unique_ptr<gpu::Stream> CreateStream() override;

 private:
  gpu::DeviceProperties properties_;
};

}  // namespace catamount::testing
