// GEMM through cuBLASLt. It is column-major, so it is asked for the transpose of the result.

#include "backends/gpu/cuda/context.h"

namespace catamount::gpu::cuda {
namespace {

struct MatmulDescriptors {
  MatmulDescriptors(const LibraryGemm& gemm, Handle context) {
    const auto& lt = LoadApi<CublasLt>();
    // CUBLAS_COMPUTE_32F never rounds the operands to TF32.
    operation = CreateHandle(context, lt.cublasLtMatmulDescCreate, lt.cublasLtMatmulDescDestroy,
                             CUBLAS_COMPUTE_32F, CUDA_R_32F);
    Set(CUBLASLT_MATMUL_DESC_TRANSA, int32_t{CUBLAS_OP_T});
    if (gemm.adds_bias) {
      Set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          int32_t{gemm.applies_relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS});
    }
    const auto create_layout = [&](int64_t rows, int64_t columns) {
      return CreateHandle(context, lt.cublasLtMatrixLayoutCreate, lt.cublasLtMatrixLayoutDestroy,
                          gemm.storage == StorageType::kFloat16 ? CUDA_R_16F : CUDA_R_32F, rows,
                          columns, rows);
    };
    weights = create_layout(gemm.input[1], gemm.result[1]);
    input = create_layout(gemm.input[1], gemm.input[0]);
    result = create_layout(gemm.result[1], gemm.result[0]);
  }

  template <class T>
  void Set(int attribute, const T& value) const {
    LoadApi<CublasLt>().cublasLtMatmulDescSetAttribute(
        operation.get(), attribute, static_cast<const void*>(&value), sizeof(value));
  }

  SharedHandle operation;
  SharedHandle weights;
  SharedHandle input;
  SharedHandle result;
};

std::vector<cublasLtMatmulHeuristicResult_t> FindAlgorithms(const MatmulDescriptors& matmul,
                                                            const StreamResources& stream) {
  constexpr int kMaxAlgorithms = 3;
  const auto& lt = LoadApi<CublasLt>();
  const SharedHandle preferences = CreateHandle(stream.context, lt.cublasLtMatmulPreferenceCreate,
                                                lt.cublasLtMatmulPreferenceDestroy);
  const auto set_preference = [&](int attribute, auto value) {
    lt.cublasLtMatmulPreferenceSetAttribute(preferences.get(), attribute, &value, sizeof(value));
  };
  set_preference(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                 uint64_t{StreamResources::kWorkspaceBytes});
  set_preference(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                 uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const int alignment :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set_preference(alignment, uint32_t{16});
  }
  std::vector<cublasLtMatmulHeuristicResult_t> found(kMaxAlgorithms);
  int count = 0;
  const int status = lt.cublasLtMatmulAlgoGetHeuristic.TryCall(
      stream.cublas.get(), matmul.operation.get(), matmul.weights.get(), matmul.input.get(),
      matmul.result.get(), matmul.result.get(), preferences.get(), kMaxAlgorithms, found.data(),
      &count);
  found.resize(status == 0 ? count : 0);
  return found;
}

}  // namespace

std::vector<Launcher> FindCublasLaunchers(const LibraryGemm& gemm, StreamResources& stream) {
  const auto* lt = TryLoadApi<CublasLt>();
  if (lt == nullptr) return {};
  const ContextScope scope(stream.context);
  if (stream.cublas == nullptr) {
    stream.cublas = CreateHandle(stream.context, lt->cublasLtCreate, lt->cublasLtDestroy);
  }

  std::vector<Launcher> launchers;
  for (const auto& found : FindAlgorithms(MatmulDescriptors(gemm, stream.context), stream)) {
    const auto bind = [lt, gemm, stream, found](std::span<const Address> arguments) -> Command {
      const MatmulDescriptors matmul(gemm, stream.context);
      if (gemm.adds_bias) {
        matmul.Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, GetPointer(arguments[LibraryGemm::kBias]));
      }
      const float beta = gemm.adds_residual ? 1 : 0;
      return [lt, stream, found, matmul, beta,
              addresses = std::vector(arguments.begin(), arguments.end())] {
        const ContextScope scope(stream.context);
        const float alpha = 1;
        lt->cublasLtMatmul(stream.cublas.get(), matmul.operation.get(), &alpha,
                           GetPointer(addresses[LibraryGemm::kWeights]), matmul.weights.get(),
                           GetPointer(addresses[LibraryGemm::kInput]), matmul.input.get(), &beta,
                           GetPointer(addresses[LibraryGemm::kResidual]), matmul.result.get(),
                           GetPointer(addresses[LibraryGemm::kResult]), matmul.result.get(),
                           &found.algo, GetPointer(stream.workspace),
                           StreamResources::kWorkspaceBytes, stream.stream.get());
      };
    };
    launchers.push_back({"cuBLASLt", bind});
  }
  return launchers;
}

}  // namespace catamount::gpu::cuda
