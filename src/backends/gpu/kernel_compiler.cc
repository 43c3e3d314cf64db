#include "backends/gpu/kernel_compiler.h"

namespace catamount::gpu {

KernelCompiler::KernelCompiler(std::span<const Step> steps, Stream& stream, ThreadPool& pool) {
  std::vector<const Kernel*> distinct;
  const auto add = [&](const Kernel& kernel) {
    if (launchers_.try_emplace(kernel.name).second) distinct.push_back(&kernel);
  };
  for (const Step& step : steps) {
    for (const Kernel& kernel : step.kernels) add(kernel);
    for (const LibraryGemm& gemm : step.library_gemms) {
      if (gemm.epilogue_kernel) add(*gemm.epilogue_kernel);
    }
  }
  if (distinct.empty()) return;
  std::vector<Launcher> compiled = stream.Compile(distinct, pool);
  for (size_t i = 0; i < distinct.size(); ++i) {
    launchers_[distinct[i]->name] = std::move(compiled[i]);
  }
}

}  // namespace catamount::gpu
