// The interface that the CUDA and OpenCL drivers implement.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/gpu/schedule.h"
#include "cores/thread_pool.h"

namespace catamount::gpu {

/// A location in device memory. It keeps its allocation alive.
struct Address {
  std::shared_ptr<void> allocation;  ///< A CUDA device pointer, or a cl_mem.
  int64_t offset = 0;                ///< In bytes.
  bool is_pinned = false;            ///< Whether it is pinned host memory that kernels can access.
};

/// Returns the address of a device tensor. It is valid while `tensor` lives.
inline Address GetAddress(const Tensor& tensor) {
  return {{std::shared_ptr<void>(), const_cast<void*>(tensor.data())}};
}

/// Enqueues work on the stream that created it, and owns all else that the work needs.
using Command = std::function<void()>;

/// A compiled kernel or a library call, not yet bound to its arguments.
struct Launcher {
  std::string label;
  std::function<Command(std::span<const Address>)> bind;
};

/// An in-order queue of device work. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Host memory must stay valid until Synchronize, which completes copies to it. Large copies
  /// are staged on the threads of `pool`.
  virtual void CopyToDevice(std::span<const std::byte> from, const Address& to,
                            ThreadPool& pool) = 0;
  virtual void CopyToHost(const Address& from, std::span<std::byte> to, ThreadPool& pool) = 0;
  virtual void CopyOnDevice(const Address& from, const Address& to, size_t bytes) = 0;
  virtual void Synchronize(ThreadPool& pool) = 0;
  /// Runs `command`, and returns the seconds until the stream is idle.
  virtual double MeasureSeconds(const Command& command, ThreadPool& pool) {
    const auto start = std::chrono::steady_clock::now();
    command();
    Synchronize(pool);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// Returns a launcher for each of `kernels`, whose names must differ.
  virtual std::vector<Launcher> Compile(std::span<const Kernel* const> kernels,
                                        ThreadPool& pool) = 0;
  /// Returns the algorithms that the installed libraries offer for `gemm`.
  virtual std::vector<Launcher> FindLibraryLaunchers(const LibraryGemm& /*gemm*/) { return {}; }
  /// Returns one command that enqueues `commands` in order; on CUDA, by CUDA graph capture.
  virtual Command CaptureGraph(std::vector<Command> commands) {
    return [commands = std::move(commands)] {
      for (const Command& command : commands) command();
    };
  }
};

/// The constants that live plans hold on a device, by Constant::key.
struct ConstantCache {
  std::mutex mutex;
  std::map<std::string, std::weak_ptr<void>> allocations;
};

/// It is thread-safe, and lives until the process exits.
class Device {
 public:
  explicit Device(DeviceId id) : id_(id) {}
  virtual ~Device() = default;

  DeviceId id() const { return id_; }
  ConstantCache& constant_cache() { return constant_cache_; }
  virtual std::string name() const = 0;
  virtual DeviceProperties properties() const = 0;

  /// Throws Error if memory is short. `is_output` hints that kernels write the memory once and the
  /// host then reads it.
  virtual Address Allocate(int64_t bytes, bool is_output = false) = 0;
  virtual std::unique_ptr<Stream> CreateStream() = 0;

 private:
  DeviceId id_;
  ConstantCache constant_cache_;
};

// Each throws an Error that names the missing driver, library or device.
Device& OpenCudaDevice(int index);
/// GPUs are numbered before other devices.
Device& OpenOpenClDevice(int index, bool gpu_only);

inline Device& OpenDevice(DeviceId id) {
  return id.type == DeviceId::Type::kCuda ? OpenCudaDevice(id.index)
                                          : OpenOpenClDevice(id.index, false);
}

}  // namespace catamount::gpu
