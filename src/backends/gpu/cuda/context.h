// RAII wrappers for the handles of the CUDA driver and its libraries.
#pragma once

#include <memory>

#include "backends/gpu/cuda/api.h"
#include "backends/gpu/device.h"

namespace catamount::gpu::cuda {

/// Makes `context` current on this thread while it lives, and then restores the previous one.
class ContextScope {
 public:
  explicit ContextScope(Handle context)
      : pushed_(LoadApi<Driver>().cuCtxPushCurrent_v2.TryCall(context) == 0) {}
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() {
    Handle context = nullptr;
    if (pushed_) LoadApi<Driver>().cuCtxPopCurrent_v2.TryCall(&context);
  }

 private:
  bool pushed_;
};

using SharedHandle = std::shared_ptr<void>;

/// Takes ownership of `handle`. `destroy` is called with `context` current.
inline SharedHandle WrapHandle(Handle context, Handle handle, const Function<Handle>& destroy) {
  return {handle, [context, &destroy](Handle owned) {
            const ContextScope scope(context);
            destroy.TryCall(owned);
          }};
}

/// Calls `create`, which returns a handle in its first argument, and takes ownership of that.
template <class Create, class... Args>
SharedHandle CreateHandle(Handle context, const Create& create, const Function<Handle>& destroy,
                          Args... args) {
  const ContextScope scope(context);
  Handle handle = nullptr;
  create(&handle, args...);
  return WrapHandle(context, handle, destroy);
}

inline std::byte* GetPointer(const Address& address) {
  return static_cast<std::byte*>(address.allocation.get()) + address.offset;
}

/// A CUDA stream, and the library handles that enqueue on it.
struct StreamResources {
  static constexpr size_t kWorkspaceBytes = size_t{32} << 20;

  Handle context = nullptr;
  SharedHandle stream;
  Address workspace;  ///< Scratch memory for library calls.
  SharedHandle cublas;
  SharedHandle cudnn;
};

/// Return the top choices of the library's heuristics, or nothing if it is not installed.
std::vector<Launcher> FindCublasLaunchers(const LibraryGemm& gemm, StreamResources& stream);
std::vector<Launcher> FindCudnnLaunchers(const LibraryGemm& gemm, StreamResources& stream);

}  // namespace catamount::gpu::cuda
