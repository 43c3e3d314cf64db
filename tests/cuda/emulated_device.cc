#include "cuda/emulated_device.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

#include "base/integer.h"
#include "base/shared_library.h"
#include "cuda/cluster.h"
#include "cuda/ptx.h"
#include "cuda/translate.h"
#include "support/files.h"
#include "support/host_stream.h"

namespace catamount::testing {
namespace {

void LaunchKernel(const gpu::Kernel& kernel, KernelEntry* entry,
                  std::span<const gpu::Address> arguments) {
  constexpr std::string_view kClusterAttribute = "__cluster_dims__(";
  const size_t attribute = kernel.source.find(kClusterAttribute);
  const int cluster_size =
      attribute == std::string::npos
          ? 1
          : std::stoi(kernel.source.substr(attribute + kClusterAttribute.size()));
  std::vector<void*> pointers;
  for (const gpu::Address& argument : arguments) pointers.push_back(GetHostPointer(argument));
  Cluster cluster(cluster_size, kernel.thread_count, kernel.shared_bytes);
  for (unsigned block = 0; block < kernel.block_count; block += cluster_size) {
    cluster.Run(block, [&] { entry(pointers.data()); });
  }
}

class EmulatedStream final : public HostStream {
 public:
  explicit EmulatedStream(const gpu::DeviceProperties& properties) : properties_(properties) {}

  std::vector<gpu::Launcher> Compile(std::span<const gpu::Kernel* const> kernels,
                                     ThreadPool& /*pool*/) override {
    const TemporaryDirectory directory;
    const std::string source = directory.Write("kernels.cc", TranslateToHost(kernels, properties_));
    const std::string binary = directory / "kernels.so";
    const std::string command = fmt::format(
        "'{}' -std=c++20 -w -shared -fPIC -ffp-contract=off -fsanitize=alignment "
        "-fsanitize-undefined-trap-on-error '{}' -o '{}'",
        CXX_COMPILER, source, binary);
    // NOLINTNEXTLINE(bugprone-command-processor): the test itself creates both paths.
    Check<Error>(std::system(command.c_str()) == 0, "the command failed: {}", command);
    const SharedLibrary library({binary.c_str()}, "the kernels do not load");
    *library.GetFunction<PtxHook>("ptx_hook") = ExecutePtx;

    std::vector<gpu::Launcher> launchers;
    for (const gpu::Kernel* kernel : kernels) {
      auto* entry = library.GetFunction<KernelEntry>(("enter_" + kernel->name).c_str());
      launchers.push_back(
          {kernel->label, [entry, kernel = *kernel](std::span<const gpu::Address> arguments) {
             return [entry, kernel, owned = std::vector(arguments.begin(), arguments.end())] {
               LaunchKernel(kernel, entry, owned);
             };
           }});
    }
    return launchers;
  }

 private:
  gpu::DeviceProperties properties_;
};

}  // namespace

gpu::Address EmulatedDevice::Allocate(int64_t bytes, bool /*is_output*/) {
  // The allocation ends at an inaccessible page, and starts out as NaN.
  const int64_t page_size = sysconf(_SC_PAGESIZE);
  const int64_t usable_size = RoundUp(bytes, page_size);
  auto* mapping = static_cast<std::byte*>(
      mmap(nullptr, usable_size + page_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  Check<Error>(mprotect(mapping, usable_size, PROT_READ | PROT_WRITE) == 0,
               "cannot allocate {} bytes", bytes);
  std::memset(mapping, 0xff, usable_size);
  return {{mapping + usable_size - RoundUp(bytes, 16),
           [=](void*) { munmap(mapping, usable_size + page_size); }}};
}

std::unique_ptr<gpu::Stream> EmulatedDevice::CreateStream() {
  return std::make_unique<EmulatedStream>(properties_);
}

}  // namespace catamount::testing
