// The subset of NVIDIA's APIs that the back end calls, loaded at run time so that one build runs
// with or without CUDA. A test checks each declaration against the toolkit's headers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/check.h"
#include "base/shared_library.h"

namespace catamount::gpu::cuda {

using Handle = void*;
using DevicePointer = unsigned long long;

/// A library whose functions return 0 for success.
class Api : public SharedLibrary {
 public:
  using SharedLibrary::SharedLibrary;
  virtual ~Api() = default;
  virtual const char* GetErrorString(int status) const = 0;
};

template <class... Args>
class Function {
 public:
  Function(const Api& api, const char* name)
      : api_(api), name_(name), call_(api.GetFunction<int(Args...)>(name)) {}

  /// Throws Error unless it succeeds.
  void operator()(Args... args) const { CheckStatus(call_(args...)); }
  int TryCall(Args... args) const { return call_(args...); }
  void CheckStatus(int status) const {
    if (status != 0) Fail<Error>("{} failed: {}", name_, api_.GetErrorString(status));
  }

 private:
  const Api& api_;
  const char* name_;
  int (*call_)(Args...);
};

#define CUDA_FUNCTION(name, ...) \
  const Function<__VA_ARGS__> name { *this, #name }

enum : int {
  CUDA_ERROR_OUT_OF_MEMORY = 2,
  CUDA_ERROR_NO_DEVICE = 100,
  CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
  CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,
  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,
  CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION = 6,
  CU_STREAM_NON_BLOCKING = 1,
  CU_STREAM_CAPTURE_MODE_THREAD_LOCAL = 1,
};

struct CUlaunchAttribute {
  int id = 0;
  alignas(8) std::array<int, 16> value = {};
};

struct CUlaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedMemBytes;
  Handle hStream;
  CUlaunchAttribute* attrs;
  unsigned numAttrs;
};

struct Driver final : Api {
  Driver() : Api({"libcuda.so.1"}, "there is no CUDA driver") {}
  const char* GetErrorString(int status) const override {
    const char* text = nullptr;
    return cuGetErrorString.TryCall(status, &text) == 0 ? text : "unknown error";
  }

  CUDA_FUNCTION(cuGetErrorString, int, const char**);
  CUDA_FUNCTION(cuInit, unsigned);
  CUDA_FUNCTION(cuDeviceGetCount, int*);
  CUDA_FUNCTION(cuDeviceGet, int*, int);
  CUDA_FUNCTION(cuDeviceGetName, char*, int, int);
  CUDA_FUNCTION(cuDeviceGetAttribute, int*, int, int);
  CUDA_FUNCTION(cuDevicePrimaryCtxRetain, Handle*, int);
  CUDA_FUNCTION(cuCtxPushCurrent_v2, Handle);
  CUDA_FUNCTION(cuCtxPopCurrent_v2, Handle*);
  CUDA_FUNCTION(cuMemGetInfo_v2, size_t*, size_t*);
  CUDA_FUNCTION(cuMemAlloc_v2, DevicePointer*, size_t);
  CUDA_FUNCTION(cuMemFree_v2, DevicePointer);
  CUDA_FUNCTION(cuMemHostAlloc, void**, size_t, unsigned);
  CUDA_FUNCTION(cuMemFreeHost, void*);
  CUDA_FUNCTION(cuMemcpyHtoDAsync_v2, DevicePointer, const void*, size_t, Handle);
  CUDA_FUNCTION(cuMemcpyDtoHAsync_v2, void*, DevicePointer, size_t, Handle);
  CUDA_FUNCTION(cuMemcpyAsync, DevicePointer, DevicePointer, size_t, Handle);
  CUDA_FUNCTION(cuStreamCreate, Handle*, unsigned);
  CUDA_FUNCTION(cuStreamDestroy_v2, Handle);
  CUDA_FUNCTION(cuStreamSynchronize, Handle);
  CUDA_FUNCTION(cuStreamBeginCapture_v2, Handle, int);
  CUDA_FUNCTION(cuStreamEndCapture, Handle, Handle*);
  CUDA_FUNCTION(cuGraphInstantiateWithFlags, Handle*, Handle, unsigned long long);
  CUDA_FUNCTION(cuGraphDestroy, Handle);
  CUDA_FUNCTION(cuGraphLaunch, Handle, Handle);
  CUDA_FUNCTION(cuGraphExecDestroy, Handle);
  CUDA_FUNCTION(cuModuleLoadData, Handle*, const void*);
  CUDA_FUNCTION(cuModuleUnload, Handle);
  CUDA_FUNCTION(cuModuleGetFunction, Handle*, Handle, const char*);
  CUDA_FUNCTION(cuFuncSetAttribute, Handle, int, int);
  CUDA_FUNCTION(cuLaunchKernelEx, const CUlaunchConfig*, Handle, void**, void**);
};

struct Nvrtc final : Api {
  Nvrtc()
      : Api({"libnvrtc.so.13", "libnvrtc.so.12"},
            "CUDA's compiler library, NVRTC, is not installed") {}
  const char* GetErrorString(int status) const override {
    return GetFunction<const char*(int)>("nvrtcGetErrorString")(status);
  }

  CUDA_FUNCTION(nvrtcCreateProgram, Handle*, const char*, const char*, int, const char* const*,
                const char* const*);
  CUDA_FUNCTION(nvrtcDestroyProgram, Handle*);
  CUDA_FUNCTION(nvrtcCompileProgram, Handle, int, const char* const*);
  CUDA_FUNCTION(nvrtcGetProgramLogSize, Handle, size_t*);
  CUDA_FUNCTION(nvrtcGetProgramLog, Handle, char*);
  CUDA_FUNCTION(nvrtcGetCUBINSize, Handle, size_t*);
  CUDA_FUNCTION(nvrtcGetCUBIN, Handle, char*);
};

enum : int {
  CUDA_R_16F = 2,
  CUDA_R_32F = 0,
  CUBLAS_COMPUTE_32F = 68,
  CUBLAS_OP_T = 1,
  CUBLASLT_MATMUL_DESC_TRANSA = 3,
  CUBLASLT_MATMUL_DESC_EPILOGUE = 7,
  CUBLASLT_MATMUL_DESC_BIAS_POINTER = 8,
  CUBLASLT_EPILOGUE_BIAS = 4,
  CUBLASLT_EPILOGUE_RELU_BIAS = 6,
  CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES = 1,
  CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 3,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES = 5,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES = 6,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES = 7,
  CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 8,
  CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE = 2,
};

struct cublasLtMatmulHeuristicResult_t {
  std::array<uint64_t, 8> algo;
  size_t workspaceSize;
  int state;
  float wavesCount;
  std::array<int, 4> reserved;
};

struct CublasLt final : Api {
  CublasLt() : Api({"libcublasLt.so.13", "libcublasLt.so.12"}, "cuBLASLt is not installed") {}
  const char* GetErrorString(int status) const override {
    return GetFunction<const char*(int)>("cublasLtGetStatusString")(status);
  }

  CUDA_FUNCTION(cublasLtCreate, Handle*);
  CUDA_FUNCTION(cublasLtDestroy, Handle);
  CUDA_FUNCTION(cublasLtMatmulDescCreate, Handle*, int, int);
  CUDA_FUNCTION(cublasLtMatmulDescDestroy, Handle);
  CUDA_FUNCTION(cublasLtMatmulDescSetAttribute, Handle, int, const void*, size_t);
  CUDA_FUNCTION(cublasLtMatrixLayoutCreate, Handle*, int, uint64_t, uint64_t, int64_t);
  CUDA_FUNCTION(cublasLtMatrixLayoutDestroy, Handle);
  CUDA_FUNCTION(cublasLtMatmulPreferenceCreate, Handle*);
  CUDA_FUNCTION(cublasLtMatmulPreferenceDestroy, Handle);
  CUDA_FUNCTION(cublasLtMatmulPreferenceSetAttribute, Handle, int, const void*, size_t);
  CUDA_FUNCTION(cublasLtMatmulAlgoGetHeuristic, Handle, Handle, Handle, Handle, Handle, Handle,
                Handle, int, cublasLtMatmulHeuristicResult_t*, int*);
  CUDA_FUNCTION(cublasLtMatmul, Handle, Handle, const void*, const void*, Handle, const void*,
                Handle, const void*, const void*, Handle, void*, Handle, const void*, void*, size_t,
                Handle);
};

enum : int {
  CUDNN_DATA_FLOAT = 0,
  CUDNN_DATA_HALF = 2,
  CUDNN_CROSS_CORRELATION = 1,
  CUDNN_POINTWISE_ADD = 0,
  CUDNN_POINTWISE_RELU_FWD = 100,
  CUDNN_HEUR_MODE_A = 3,
  CUDNN_NUMERICAL_NOTE_TENSOR_CORE = 0,
  CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS = 1,
  CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION = 2,
  CUDNN_NUMERICAL_NOTE_FFT = 3,
  CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC = 4,
  CUDNN_TYPE_HANDLE = 0,
  CUDNN_TYPE_DATA_TYPE = 1,
  CUDNN_TYPE_BOOLEAN = 2,
  CUDNN_TYPE_INT64 = 3,
  CUDNN_TYPE_FLOAT = 4,
  CUDNN_TYPE_VOID_PTR = 6,
  CUDNN_TYPE_CONVOLUTION_MODE = 7,
  CUDNN_TYPE_HEUR_MODE = 8,
  CUDNN_TYPE_POINTWISE_MODE = 14,
  CUDNN_TYPE_BACKEND_DESCRIPTOR = 15,
  CUDNN_TYPE_NUMERICAL_NOTE = 11,
  CUDNN_BACKEND_POINTWISE_DESCRIPTOR = 0,
  CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR = 1,
  CUDNN_BACKEND_ENGINE_DESCRIPTOR = 2,
  CUDNN_BACKEND_ENGINECFG_DESCRIPTOR = 3,
  CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR = 4,
  CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR = 5,
  CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR = 10,
  CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR = 13,
  CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR = 15,
  CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR = 16,
  CUDNN_BACKEND_TENSOR_DESCRIPTOR = 17,
  CUDNN_ATTR_POINTWISE_MODE = 0,
  CUDNN_ATTR_POINTWISE_MATH_PREC = 1,
  CUDNN_ATTR_CONVOLUTION_COMP_TYPE = 100,
  CUDNN_ATTR_CONVOLUTION_CONV_MODE = 101,
  CUDNN_ATTR_CONVOLUTION_DILATIONS = 102,
  CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES = 103,
  CUDNN_ATTR_CONVOLUTION_POST_PADDINGS = 104,
  CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS = 105,
  CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS = 106,
  CUDNN_ATTR_ENGINEHEUR_MODE = 200,
  CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH = 201,
  CUDNN_ATTR_ENGINEHEUR_RESULTS = 202,
  CUDNN_ATTR_ENGINECFG_ENGINE = 300,
  CUDNN_ATTR_ENGINE_NUMERICAL_NOTE = 1303,
  CUDNN_ATTR_EXECUTION_PLAN_HANDLE = 400,
  CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG = 401,
  CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE = 402,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA = 700,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA = 701,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC = 702,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W = 703,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X = 704,
  CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y = 705,
  CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR = 750,
  CUDNN_ATTR_OPERATION_POINTWISE_XDESC = 751,
  CUDNN_ATTR_OPERATION_POINTWISE_BDESC = 752,
  CUDNN_ATTR_OPERATION_POINTWISE_YDESC = 753,
  CUDNN_ATTR_OPERATIONGRAPH_HANDLE = 800,
  CUDNN_ATTR_OPERATIONGRAPH_OPS = 801,
  CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT = 900,
  CUDNN_ATTR_TENSOR_DATA_TYPE = 901,
  CUDNN_ATTR_TENSOR_DIMENSIONS = 902,
  CUDNN_ATTR_TENSOR_STRIDES = 903,
  CUDNN_ATTR_TENSOR_UNIQUE_ID = 906,
  CUDNN_ATTR_TENSOR_IS_VIRTUAL = 907,
  CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS = 1000,
  CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS = 1001,
  CUDNN_ATTR_VARIANT_PACK_WORKSPACE = 1003,
};

struct Cudnn final : Api {
  Cudnn() : Api({"libcudnn.so.9"}, "cuDNN 9 is not installed") {}
  const char* GetErrorString(int status) const override {
    return GetFunction<const char*(int)>("cudnnGetErrorString")(status);
  }

  CUDA_FUNCTION(cudnnCreate, Handle*);
  CUDA_FUNCTION(cudnnDestroy, Handle);
  CUDA_FUNCTION(cudnnSetStream, Handle, Handle);
  CUDA_FUNCTION(cudnnBackendCreateDescriptor, int, Handle*);
  CUDA_FUNCTION(cudnnBackendDestroyDescriptor, Handle);
  CUDA_FUNCTION(cudnnBackendSetAttribute, Handle, int, int, int64_t, const void*);
  CUDA_FUNCTION(cudnnBackendGetAttribute, Handle, int, int, int64_t, int64_t*, void*);
  CUDA_FUNCTION(cudnnBackendFinalize, Handle);
  CUDA_FUNCTION(cudnnBackendExecute, Handle, Handle, Handle);
};

/// Loads the library `L` once. Throws Error if it is not installed.
template <class L>
const L& LoadApi() {
  static const L& kLibrary = *new L();
  return kLibrary;
}

/// Returns null if the library is not installed.
template <class L>
const L* TryLoadApi() {
  try {
    return &LoadApi<L>();
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace catamount::gpu::cuda
