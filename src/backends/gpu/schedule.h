// The result of lowering a graph: buffers and kernel source. Building it needs no device.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/buffer.h"
#include "backends/fusion.h"

namespace catamount::gpu {

struct DeviceProperties {
  int capability = 0;  ///< The CUDA compute capability, such as 90; 0 for OpenCL.
  int64_t processor_count = 1;
  int64_t shared_bytes = 0;  ///< The maximum shared memory of one block.

  bool is_cuda() const { return capability > 0; }
  bool has_tensor_cores() const { return capability >= 80; }
  /// Whether it has thread block clusters and programmatic dependent launch.
  bool has_clusters() const { return capability >= 90; }
  bool has_warp_groups() const { return capability == 90; }
};

/// The contents of a constant buffer.
struct Constant {
  std::string key;               ///< Equal keys mean equal contents, so plans can share them.
  std::function<Tensor()> load;  ///< Returns the elements in the buffer's storage type.
};

/// A kernel that is specialized for one set of shapes.
struct Kernel {
  std::string label;  ///< Shown in profiles, such as "tensor 128x64".
  std::string name;   ///< A hash of the source, so that equal layers share one compiled kernel.
  std::string source;
  std::vector<View> arguments;  ///< Each is passed as a pointer to its first element.
  int64_t block_count = 1;
  int64_t thread_count = 1;  ///< Per block.
  int64_t shared_bytes = 0;  ///< Dynamic shared memory.
};

/// A float GEMM or convolution as a cuBLASLt or cuDNN call. All operands have one storage type.
struct LibraryGemm {
  /// Indexes `arguments`. An unused operand repeats the result.
  enum Operand : uint8_t { kInput, kWeights, kResult, kBias, kResidual };

  StorageType storage = StorageType::kFloat32;
  op::Window window;  ///< Empty for a GEMM.
  int64_t groups = 1;
  Shape input;   ///< Contiguous [samples, spatial..., channels].
  Shape result;  ///< Likewise.
  bool adds_bias = false;
  bool adds_residual = false;
  bool applies_relu = false;

  std::vector<View> arguments;
  /// Runs after the call, if the library does not fuse the epilogue.
  std::optional<Kernel> epilogue_kernel;
};

/// One launch and its candidate implementations. The first kernel is the cost model's choice.
struct Step {
  std::string layer;
  std::string summary;
  int64_t multiply_adds = 0;
  std::vector<Kernel> kernels;
  std::vector<LibraryGemm> library_gemms;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Constant> constants;
  std::vector<Step> steps;
  /// In a plan that uses fp16, an extra int32 output that kernels set if a result is out of range.
  std::optional<View> overflow_flag;

  // For checking the device one fusion region at a time.
  std::vector<std::pair<FusionRegion, size_t>> regions;  ///< Each with the end index of its steps.
  std::map<Value, View> views;
};

}  // namespace catamount::gpu
