// Describes a layer as a cuDNN or cuBLASLt call.

#include "backends/gpu/kernels/gemm.h"
#include "backends/gpu/kernels/map.h"
#include "backends/gpu/kernels/operands.h"

namespace catamount::gpu {
namespace {

bool IsContiguousAndAligned(const View& view) {
  return view.IsContiguous() && view.offset * view.element_size() % kChunkBytes == 0;
}

}  // namespace

std::vector<LibraryGemm> DescribeLibraryGemms(const ImplicitGemm& gemm, Value bias,
                                              const Epilogue& epilogue, Planner& planner) {
  // For fewer, launch overhead dominates, and a library's overhead is higher than our kernels'.
  constexpr int64_t kMinMultiplyAdds = 1 << 20;
  const View x = gemm.x.Permute(MoveGroupsLast(gemm.x.rank()));
  const View& y = epilogue.result();
  const StorageType storage = gemm.w.storage;
  const int64_t groups = gemm.batch_count();
  const bool is_matrix = groups == 1 && IsPointwiseWindow(gemm.window);
  if (!planner.properties().is_cuda() ||
      ComputeProduct(y.shape) * gemm.reduction_length() < kMinMultiplyAdds ||
      x.storage != storage || !IsContiguousAndAligned(x) || !IsContiguousAndAligned(gemm.w) ||
      (!is_matrix && gemm.window.size() != 2)) {
    return {};
  }

  const int64_t channels = groups * x.shape.back();
  LibraryGemm base = {.storage = storage};
  if (is_matrix) {
    base.input = {gemm.row_count(), channels};
    base.result = {gemm.row_count(), gemm.column_count()};
  } else {
    base = {storage, gemm.window, groups, {x.shape[0], x.shape[1], x.shape[2], channels}, y.shape};
  }
  const auto is_like_result = [&](const View& view) {
    return view.shape == y.shape && view.storage == storage && IsContiguousAndAligned(view);
  };
  std::vector<LibraryGemm> variants;
  if (const auto& fused = epilogue.residual_relu(); fused && Is<op::Constant>(bias) &&
                                                    is_like_result(y) &&
                                                    is_like_result(fused->residual.value_or(y))) {
    LibraryGemm& call = variants.emplace_back(base);
    call.arguments = {x, gemm.w, y, planner.AddConstant(bias, storage),
                      fused->residual.value_or(y)};
    call.adds_bias = true;
    call.adds_residual = fused->residual.has_value();
    call.applies_relu = fused->applies_relu;
  }
  const View sums = planner.AllocateTemporary(y.shape, storage);
  base.arguments = {x, gemm.w, sums, sums, sums};
  base.epilogue_kernel = EmitCopyKernel(sums, epilogue, planner);
  variants.push_back(std::move(base));
  return variants;
}

}  // namespace catamount::gpu
