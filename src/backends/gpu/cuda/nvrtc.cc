#include "backends/gpu/cuda/nvrtc.h"

#include <memory>

#include "backends/gpu/cuda/api.h"
#include "backends/gpu/dialect.h"

namespace catamount::gpu::cuda {

std::string CompileKernel(const Kernel& kernel, const DeviceProperties& properties) {
  const auto& nvrtc = LoadApi<Nvrtc>();
  const std::string source = GenerateProgramSource(std::array{&kernel}, properties);
  Handle program = nullptr;
  nvrtc.nvrtcCreateProgram(&program, source.c_str(), nullptr, 0, nullptr, nullptr);
  const std::shared_ptr<void> owner(
      program, [&](Handle handle) { nvrtc.nvrtcDestroyProgram.TryCall(&handle); });

  const auto read_output = [&](const auto& get_size, const auto& get_bytes) {
    size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, 0);
    get_bytes(program, bytes.data());
    return bytes;
  };
  const std::string architecture =
      fmt::format("-arch=sm_{}{}", properties.capability, properties.has_warp_groups() ? "a" : "");
  // Integer layers are bit-identical across targets only without FMA contraction.
  const std::array options = {architecture.c_str(), "--fmad=false", "-std=c++17", "-w"};
  if (nvrtc.nvrtcCompileProgram.TryCall(program, options.size(), options.data()) != 0) {
    Fail<Error>("NVRTC could not compile a kernel for sm_{}: {:.1000}", properties.capability,
                read_output(nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog));
  }
  return read_output(nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN);
}

}  // namespace catamount::gpu::cuda
