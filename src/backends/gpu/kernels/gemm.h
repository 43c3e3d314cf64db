// Convolution and matrix multiplication as an implicit GEMM.
#pragma once

#include <optional>
#include <vector>

#include "backends/gpu/kernels/epilogue.h"
#include "base/integer.h"

namespace catamount::gpu {

/// For each batch, row m and column n, the sum over k of x(m, k) * w(n, k). A row is an output
/// pixel, and k runs over the window's taps and, within each, the depth.
struct ImplicitGemm {
  View x;  ///< [batches..., samples..., spatial..., depth]
  View w;  ///< [batches..., columns, taps * depth]
  int batch_axes = 0;
  op::Window window;
  Shape positions;  ///< The output's spatial shape.
  /// Whether the batches are a convolution's groups, whose columns are adjacent in the result.
  bool grouped = false;

  /// For int8: padding reads `zero_points` [batches, depth], and `offsets` [batches, columns] are
  /// the zero-point corrections that are subtracted from the sums.
  struct Integers {
    View zero_points;
    View offsets;
  };
  std::optional<Integers> integers;

  int64_t batch_count() const { return ComputeProduct(std::span(x.shape).first(batch_axes)); }
  int64_t row_count() const;
  int64_t column_count() const { return w.shape[batch_axes]; }
  int64_t reduction_length() const { return w.shape.back(); }
  int64_t CountTiles(int64_t tile_rows, int64_t tile_columns) const;
};

/// Permutes a grouped GEMM's x to its memory order, [samples, spatial..., groups, depth].
inline op::Transpose MoveGroupsLast(int rank) {
  return op::Transpose::MoveAxesLast({0, rank - 1}, rank);
}

/// Source fragments that both GEMM kernels use. They may refer to `batch`, `m`, `n` and `k`.
struct GemmSnippets {
  /// Defines M, N, K and DEPTH.
  GemmSnippets(const ImplicitGemm& gemm, KernelEmitter& emitter);

  std::string sum;     ///< The accumulator type.
  std::string x;       ///< Declares `inside`, `at`, and `from`, the offset of x(m, k).
  std::string w;       ///< The offset of w(n, k).
  std::string zero;    ///< For int8, the offset of the zero point that pads x(m, k).
  std::string index;   ///< The row-major index of the result's element.
  std::string result;  ///< Declares v[V] from sums[V].
};

/// The portable kernel, which accepts operands of any strides.
Kernel EmitTiledGemm(const ImplicitGemm& gemm, const Epilogue& epilogue, const Planner& planner);

/// The autotuner's fp16 and int8 candidates on NVIDIA's tensor cores, best estimate first.
std::vector<Kernel> EmitTensorCoreGemms(const ImplicitGemm& gemm, const Epilogue& epilogue,
                                        const Planner& planner);

/// The cuDNN or cuBLASLt calls that can compute a layer whose `epilogue` first adds `bias`.
std::vector<LibraryGemm> DescribeLibraryGemms(const ImplicitGemm& gemm, Value bias,
                                              const Epilogue& epilogue, Planner& planner);

}  // namespace catamount::gpu
