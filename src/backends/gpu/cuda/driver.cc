// The CUDA driver. It needs version 12.3.

#include <algorithm>
#include <bit>
#include <cstring>
#include <exception>
#include <utility>

#include "backends/gpu/cuda/context.h"
#include "backends/gpu/cuda/nvrtc.h"
#include "base/integer.h"

namespace catamount::gpu {
namespace cuda {
namespace {

const Driver& GetDriver() { return LoadApi<Driver>(); }

DevicePointer GetDevicePointer(const Address& address) {
  return reinterpret_cast<DevicePointer>(GetPointer(address));
}

/// Calls `copy(offset, size)` for each chunk of `bytes`, in parallel if the total is large.
template <class Copy>
void ForEachChunk(size_t bytes, ThreadPool& pool, const Copy& copy) {
  constexpr size_t kMinParallelBytes = size_t{2} << 20;
  const size_t chunk_bytes = bytes < kMinParallelBytes ? 256 << 10 : 1 << 20;
  const int64_t count = CeilDiv(static_cast<int64_t>(bytes), static_cast<int64_t>(chunk_bytes));
  const auto copy_chunk = [&](int64_t i) {
    copy(i * chunk_bytes, std::min(chunk_bytes, bytes - i * chunk_bytes));
  };
  if (bytes >= kMinParallelBytes) return pool.ForEach(static_cast<int>(count), copy_chunk);
  for (int64_t i = 0; i < count; ++i) copy_chunk(i);
}

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(int index) : Device({DeviceId::Type::kCuda, index}) {
    GetDriver().cuDeviceGet(&device_, index);
    GetDriver().cuDevicePrimaryCtxRetain(&context_, device_);
  }

  Handle context() const { return context_; }

  std::string name() const override {
    std::array<char, 256> text = {};
    GetDriver().cuDeviceGetName(text.data(), text.size() - 1, device_);
    return text.data();
  }

  DeviceProperties properties() const override {
    const auto get_attribute = [&](int name) {
      int value = 0;
      GetDriver().cuDeviceGetAttribute(&value, name, device_);
      return value;
    };
    return {10 * get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                get_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
            get_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
            get_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  }

  /// A small output is pinned host memory, as direct writes have less latency than a later copy.
  Address Allocate(int64_t bytes, bool is_output) override {
    constexpr int64_t kMaxPinnedBytes = 16 << 10;
    if (is_output && bytes <= kMaxPinnedBytes) return AllocatePinned(bytes);
    const ContextScope scope(context_);
    DevicePointer pointer = 0;
    const int status = GetDriver().cuMemAlloc_v2.TryCall(&pointer, std::max<int64_t>(bytes, 1));
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      size_t free = 0;
      size_t total = 0;
      GetDriver().cuMemGetInfo_v2(&free, &total);
      Fail<Error>("too little device memory: {} MiB more are needed, and {} has {} of {} MiB free",
                  CeilDiv(bytes, 1 << 20), name(), free >> 20, total >> 20);
    }
    GetDriver().cuMemAlloc_v2.CheckStatus(status);
    const auto deleter = [this, pointer](void*) {
      const ContextScope scope(context_);
      GetDriver().cuMemFree_v2.TryCall(pointer);
    };
    return {{std::bit_cast<void*>(pointer), deleter}};
  }

  Address AllocatePinned(int64_t bytes) const {
    return {.allocation = CreateHandle(context_, GetDriver().cuMemHostAlloc,
                                       GetDriver().cuMemFreeHost, std::max<int64_t>(bytes, 1), 0),
            .is_pinned = true};
  }

  std::unique_ptr<Stream> CreateStream() override;

 private:
  int device_ = 0;
  Handle context_ = nullptr;
};

class CudaStream final : public Stream {
 public:
  explicit CudaStream(CudaDevice& device)
      : device_(device),
        properties_(device.properties()),
        resources_{device.context(),
                   CreateHandle(device.context(), GetDriver().cuStreamCreate,
                                GetDriver().cuStreamDestroy_v2, CU_STREAM_NON_BLOCKING)} {}

  /// The transfer of each chunk overlaps the staging of the following chunks in pinned memory.
  void CopyToDevice(std::span<const std::byte> from, const Address& to, ThreadPool& pool) override {
    std::byte* staged = AllocateStaging(from.size(), pool);
    ForEachChunk(from.size(), pool, [&](size_t offset, size_t size) {
      std::memcpy(staged + offset, from.data() + offset, size);
      const ContextScope scope(resources_.context);
      GetDriver().cuMemcpyHtoDAsync_v2(GetDevicePointer(to) + offset, staged + offset, size,
                                       stream());
    });
  }

  void CopyToHost(const Address& from, std::span<std::byte> to, ThreadPool& pool) override {
    std::byte* pinned = GetPointer(from);
    if (!from.is_pinned) {
      pinned = AllocateStaging(to.size(), pool);
      const ContextScope scope(resources_.context);
      GetDriver().cuMemcpyDtoHAsync_v2(pinned, GetDevicePointer(from), to.size(), stream());
    }
    pending_downloads_.push_back({pinned, to});
  }

  void CopyOnDevice(const Address& from, const Address& to, size_t bytes) override {
    const ContextScope scope(resources_.context);
    GetDriver().cuMemcpyAsync(GetDevicePointer(to), GetDevicePointer(from), bytes, stream());
  }

  void Synchronize(ThreadPool& pool) override {
    const std::vector<PendingDownload> downloads = std::exchange(pending_downloads_, {});
    staging_used_ = 0;
    const ContextScope scope(resources_.context);
    GetDriver().cuStreamSynchronize(stream());
    for (const PendingDownload& download : downloads) {
      ForEachChunk(download.to.size(), pool, [&](size_t offset, size_t size) {
        std::memcpy(download.to.data() + offset, download.from + offset, size);
      });
    }
  }

  std::vector<Launcher> Compile(std::span<const Kernel* const> kernels, ThreadPool& pool) override {
    std::vector<Launcher> launchers(kernels.size());
    pool.ForEach(static_cast<int>(kernels.size()),
                 [&](int i) { launchers[i] = CompileAndLoad(*kernels[i]); });
    return launchers;
  }

  std::vector<Launcher> FindLibraryLaunchers(const LibraryGemm& gemm) override {
    if (resources_.workspace.allocation == nullptr) {
      resources_.workspace = device_.Allocate(StreamResources::kWorkspaceBytes, false);
    }
    return gemm.window.empty() ? FindCublasLaunchers(gemm, resources_)
                               : FindCudnnLaunchers(gemm, resources_);
  }

  /// CUDA graph capture: records `commands` once, so that a run costs a single launch.
  Command CaptureGraph(std::vector<Command> commands) override {
    const ContextScope scope(resources_.context);
    GetDriver().cuStreamBeginCapture_v2(stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    std::exception_ptr failure;
    try {
      for (const Command& command : commands) command();
    } catch (...) {
      failure = std::current_exception();
    }
    Handle captured = nullptr;
    const int status = GetDriver().cuStreamEndCapture.TryCall(stream(), &captured);
    const SharedHandle graph =
        status == 0 ? WrapHandle(resources_.context, captured, GetDriver().cuGraphDestroy)
                    : nullptr;
    if (failure) std::rethrow_exception(failure);
    GetDriver().cuStreamEndCapture.CheckStatus(status);
    const SharedHandle executable =
        CreateHandle(resources_.context, GetDriver().cuGraphInstantiateWithFlags,
                     GetDriver().cuGraphExecDestroy, graph.get(), 0);
    return [this, executable, owned = std::move(commands)] {
      const ContextScope scope(resources_.context);
      GetDriver().cuGraphLaunch(executable.get(), stream());
    };
  }

 private:
  struct PendingDownload {
    const std::byte* from;
    std::span<std::byte> to;
  };

  Handle stream() const { return resources_.stream.get(); }

  /// Returns pinned memory that is valid until the next Synchronize. The staging buffer grows until
  /// it holds all transfers of a run.
  std::byte* AllocateStaging(size_t bytes, ThreadPool& pool) {
    const int64_t size = RoundUp(static_cast<int64_t>(bytes) + 1, 256);
    if (staging_used_ + size > staging_capacity_) {
      const int64_t capacity = staging_capacity_ + size;
      Synchronize(pool);
      staging_ = device_.AllocatePinned(capacity);
      staging_capacity_ = capacity;
    }
    return GetPointer(staging_) + std::exchange(staging_used_, staging_used_ + size);
  }

  Launcher CompileAndLoad(const Kernel& kernel) const {
    const SharedHandle module =
        CreateHandle(resources_.context, GetDriver().cuModuleLoadData, GetDriver().cuModuleUnload,
                     CompileKernel(kernel, properties_).c_str());
    const ContextScope scope(resources_.context);
    Handle function = nullptr;
    GetDriver().cuModuleGetFunction(&function, module.get(), kernel.name.c_str());
    GetDriver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                   static_cast<int>(kernel.shared_bytes));
    const CUlaunchConfig config = {{static_cast<unsigned>(kernel.block_count), 1, 1},
                                   {static_cast<unsigned>(kernel.thread_count), 1, 1},
                                   static_cast<unsigned>(kernel.shared_bytes),
                                   stream()};
    return {kernel.label,
            [this, module, function, config](std::span<const Address> arguments) -> Command {
              return [this, module, function, config,
                      addresses = std::vector(arguments.begin(), arguments.end())] {
                Launch(function, config, addresses);
              };
            }};
  }

  void Launch(Handle function, CUlaunchConfig config, std::span<const Address> arguments) const {
    std::vector<std::byte*> pointers(arguments.size());
    std::vector<void*> parameters(arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      pointers[i] = GetPointer(arguments[i]);
      parameters[i] = static_cast<void*>(&pointers[i]);
    }
    // Every kernel executes WAIT_FOR_PREDECESSOR, so it may start before the previous one ends.
    CUlaunchAttribute dependent_launch = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                                          {1}};
    config.attrs = &dependent_launch;
    config.numAttrs = properties_.has_clusters() ? 1 : 0;
    const ContextScope scope(resources_.context);
    GetDriver().cuLaunchKernelEx(&config, function, parameters.data(), nullptr);
  }

  CudaDevice& device_;
  DeviceProperties properties_;
  StreamResources resources_;
  Address staging_;
  int64_t staging_capacity_ = 0;
  int64_t staging_used_ = 0;
  std::vector<PendingDownload> pending_downloads_;
};

std::unique_ptr<Stream> CudaDevice::CreateStream() { return std::make_unique<CudaStream>(*this); }

}  // namespace
}  // namespace cuda

Device& OpenCudaDevice(int index) {
  static std::mutex mutex;
  static auto& opened = *new std::map<int, cuda::CudaDevice>();
  const std::scoped_lock lock(mutex);
  const int status = cuda::GetDriver().cuInit.TryCall(0);
  Check<Error>(status != cuda::CUDA_ERROR_NO_DEVICE, "the CUDA driver finds no device");
  cuda::GetDriver().cuInit.CheckStatus(status);
  int count = 0;
  cuda::GetDriver().cuDeviceGetCount(&count);
  Check<Error>(index >= 0 && index < count, "there is no CUDA device {}; the driver finds {}",
               index, count);
  cuda::LoadApi<cuda::Nvrtc>();
  return opened.try_emplace(index, index).first->second;
}

}  // namespace catamount::gpu
