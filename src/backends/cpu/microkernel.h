// GEMM microkernel descriptors, and their selection.
#pragma once

#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/pack_lhs.h"
#include "backends/cpu/target.h"
#include "backends/quantization_support.h"

namespace catamount::cpu {

/// C[rows, columns] = LHS * RHS. Each LHS row consists of `segments` runs of `depth` elements, such
/// as the taps of a convolution.
struct GemmProblem {
  int64_t rows;
  int64_t segments;
  int64_t depth;
  int64_t columns;
  /// kScaledInt16 permits kFloat32 too. The other types must match exactly.
  OperandType operands = OperandType::kFloat32;
  bool is_batched = false;                   ///< Whether each segment is a separate GEMM.
  OperandRange range = OperandRange::kFull;  ///< For kInt8.
  bool packs_rhs = false;  ///< Whether the RHS is packed at run time, and so is in the cache.
  bool is_exact = false;   ///< Whether f32 results must be exact for small integers.
};

struct PackRhsArgs;

/// The operand types and layouts of a microkernel, and the routines that produce those layouts.
struct GemmPacking {
  std::string_view name;  ///< Identifies the RHS layout in the keys of packed weights.
  Arithmetic arithmetic;
  int kr;  ///< Consecutive elements along the depth that one instruction reduces.
  void (*pack_rhs)(const PackRhsArgs&);
  /// Null if the microkernel reads the LHS in place, through an IndirectionBuffer.
  const Kernel<void(const PackLhsArgs&)>* pack_lhs = nullptr;
  /// Returns an upper bound on the 32-bit words that `pack_lhs` writes.
  int64_t (*get_lhs_size)(int64_t rows, int64_t words, int64_t lanes) = GetPackedLhsSize;
  int lhs_offset = 0;  ///< For kInt8: what the microkernel subtracts from each LHS element.

  /// Returns the 32-bit words that `depth` elements occupy before packing. Integer operands are
  /// padded to a multiple of `kr`, and the others arrive as f32.
  int64_t GetSourceWords(int64_t depth) const {
    if (arithmetic.operands == OperandType::kInt8) return RoundUp(depth, kr) / 4;
    return arithmetic.operands == OperandType::kExactInt16 ? RoundUp(depth, kr) / 2 : depth;
  }
};

struct GemmMicrokernel;

/// The cost model of a microkernel that multiplies every element. Returns cycles on one core.
double EstimateDenseCycles(const GemmMicrokernel& microkernel, const GemmProblem& problem);

/// One row of the microkernel table.
struct GemmMicrokernel {
  CpuFeatures features;  ///< Required of the target.
  const GemmPacking* packing;
  int mr;          ///< Rows of the largest register tile.
  int nr_vectors;  ///< Its columns, in vectors.
  /// Peak vector multiply-accumulates per cycle, where each consumes one 32-bit word per lane.
  double throughput;
  const Kernel<void(const GemmArgs&)>* kernel;
  std::string_view variant;                  ///< Part of the name and the label; may be empty.
  OperandRange range = OperandRange::kFull;  ///< Required of kInt8 operands.
  /// Returns infinity for a problem that the microkernel must not be used for.
  double (*estimate_cycles)(const GemmMicrokernel&, const GemmProblem&) = EstimateDenseCycles;

  Isa isa() const { return GetIsa(features); }
  int64_t lanes() const { return GetVectorShape(isa()).lanes; }
  int64_t nr() const { return nr_vectors * lanes(); }

  /// Returns TYPES_MRxNRcKR_FEATURE[_VARIANT], such as "u8s8_4x16c4_avx2_acc16x4".
  std::string GetName() const;
  /// Returns the prefix of a step's label in a profile, such as "acc16x4 int8 ".
  std::string GetLabel() const;
};

/// Returns the microkernel table, for all targets.
std::span<const GemmMicrokernel> GetGemmMicrokernels();

/// The rows of a microkernel table whose features a target has.
class MicrokernelSelector {
 public:
  struct Selection {
    const GemmMicrokernel* microkernel = nullptr;  ///< Null if no row applies.
    double cycles = std::numeric_limits<double>::infinity();
  };

  explicit MicrokernelSelector(const Target& target,
                               std::span<const GemmMicrokernel> table = GetGemmMicrokernels());

  /// Returns the applicable row with the lowest estimated cost, or the first of several such.
  Selection Select(const GemmProblem& problem) const;

  bool Supports(OperandType operands) const;
  /// Whether a large int8 GEMM selects a microkernel that requires exactly `range`.
  bool BenefitsFrom(OperandRange range) const;

 private:
  std::vector<const GemmMicrokernel*> microkernels_;
};

/// A float GEMM is computed in slices of at most this depth, so that the next slice's weights can
/// be prefetched. An integer GEMM is not sliced, since partial sums are stored as f32.
inline constexpr int64_t kMaxSliceDepth = 512;

}  // namespace catamount::cpu
