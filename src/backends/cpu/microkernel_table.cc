// The table of GEMM microkernels. Selection, the tests and the benchmark all iterate over it.

#include "backends/cpu/microkernel.h"
#include "backends/cpu/steps/packed_rhs.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator.
/// Declares the Kernel `name`, which a file under kernels/ defines, and yields its address.
#define CATAMOUNT_KERNEL(name)                       \
  [] {                                               \
    extern const Kernel<void(const GemmArgs&)> name; \
    return &name;                                    \
  }()
// NOLINTEND(bugprone-macro-parentheses)

namespace catamount::cpu {
namespace {

constexpr GemmPacking kF32{"f32", {OperandType::kFloat32}, 1, CopyRhs};
constexpr GemmPacking kF32Fip{"f32-fip", {OperandType::kFloat32, true}, 1, TransposeRhs, &kPackLhs};
constexpr GemmPacking kQS16{"qs16", {OperandType::kScaledInt16}, 2, TransposeRhs, &kPackLhs};
constexpr GemmPacking kQS16Fip{
    "qs16-fip", {OperandType::kScaledInt16, true}, 2, TransposeRhs, &kPackLhs};
constexpr GemmPacking kS16{"s16", {OperandType::kExactInt16}, 2, TransposeRhs, &kPackLhs};
constexpr GemmPacking kS16Fip{
    "s16-fip", {OperandType::kExactInt16, true}, 2, TransposeRhs, &kPackLhs};
constexpr GemmPacking kU8S8{"u8s8", {OperandType::kInt8}, 4, CopyRhs};
constexpr GemmPacking kU8S8Fip{"u8s8-fip", {OperandType::kInt8, true}, 4, OffsetRhs, &kPackLhs};
// Arm's SDOT takes two signed operands.
constexpr GemmPacking kS8S8{"s8s8", {OperandType::kInt8}, 4, CopyRhs, nullptr, nullptr, 128};

/// The f32 fast inner product rounds differently, and its accuracy check needs several rows. On
/// shallow batched GEMMs, its call overhead was measured to exceed the dense estimate.
double EstimateFloatFipCycles(const GemmMicrokernel& microkernel, const GemmProblem& problem) {
  const bool applies =
      !problem.is_exact && problem.rows >= 8 && (!problem.is_batched || problem.depth >= 128);
  return applies ? EstimateDenseCycles(microkernel, problem)
                 : std::numeric_limits<double>::infinity();
}

}  // namespace

std::span<const GemmMicrokernel> GetGemmMicrokernels() {
  using enum feature::Bit;
  using enum OperandRange;
  constexpr CpuFeatures kZen4 = kAvx512Vnni | kSeparateAdders;
  // Throughput is 2 where one instruction multiplies and accumulates. Otherwise the add is a second
  // instruction, which on AVX-512 shares the multiply ports. That of FIP is measured.
  static const auto table = std::to_array<GemmMicrokernel>({
      // features, packing, MR, NR in vectors, throughput, kernel, variant, range, cost model
      {kPortable, &kF32, 6, 2, 2, CATAMOUNT_KERNEL(kGemmF32)},
      {kNeon, &kF32, 6, 4, 2, CATAMOUNT_KERNEL(kGemmF32)},
      {kAvx2, &kF32, 6, 2, 2, CATAMOUNT_KERNEL(kGemmF32)},
      {kAvx512, &kF32, 6, 4, 2, CATAMOUNT_KERNEL(kGemmF32)},
      {kZen4, &kF32Fip, 6, 3, 2.85, CATAMOUNT_KERNEL(kGemmF32Fip), "fip", kFull,
       EstimateFloatFipCycles},

      {kAvx2, &kQS16, 6, 2, 1.5, CATAMOUNT_KERNEL(kGemmS16)},
      {kAvx512, &kQS16, 6, 4, 1, CATAMOUNT_KERNEL(kGemmS16)},
      {kAvxVnni, &kQS16, 6, 2, 2, CATAMOUNT_KERNEL(kGemmS16Vnni)},
      {kAvx512Vnni, &kQS16, 6, 4, 2, CATAMOUNT_KERNEL(kGemmS16Vnni)},
      {kZen4, &kQS16Fip, 6, 3, 2.85, CATAMOUNT_KERNEL(kGemmS16Fip), "fip"},

      {kAvx2, &kS16, 6, 2, 1.5, CATAMOUNT_KERNEL(kGemmS16)},
      {kAvx512, &kS16, 6, 4, 1, CATAMOUNT_KERNEL(kGemmS16)},
      {kAvxVnni, &kS16, 6, 2, 2, CATAMOUNT_KERNEL(kGemmS16Vnni)},
      {kAvx512Vnni, &kS16, 6, 4, 2, CATAMOUNT_KERNEL(kGemmS16Vnni)},
      {kZen4, &kS16Fip, 6, 3, 2.85, CATAMOUNT_KERNEL(kGemmS16Fip), "fip"},

      {kPortable, &kU8S8, 4, 2, 0.5, CATAMOUNT_KERNEL(kGemmU8S8)},
      {kNeon, &kU8S8, 5, 4, 0.5, CATAMOUNT_KERNEL(kGemmU8S8)},
      {kAvx2, &kU8S8, 4, 2, 0.75, CATAMOUNT_KERNEL(kGemmU8S8)},
      {kAvx512, &kU8S8, 5, 4, 0.5, CATAMOUNT_KERNEL(kGemmU8S8)},
      {kAvx2, &kU8S8, 5, 2, 1, CATAMOUNT_KERNEL(kGemmU8S8Acc16x2), "acc16x2", kBoundedPairs},
      {kAvx2, &kU8S8, 4, 2, 4.0 / 3, CATAMOUNT_KERNEL(kGemmU8S8Acc16x4), "acc16x4", kReduced},
      {kNeonDot, &kS8S8, 6, 4, 2, CATAMOUNT_KERNEL(kGemmU8S8Dot)},
      {kAvxVnni, &kU8S8, 6, 2, 2, CATAMOUNT_KERNEL(kGemmU8S8Dot)},
      {kAvx512Vnni, &kU8S8, 6, 4, 2, CATAMOUNT_KERNEL(kGemmU8S8Dot)},
      {kZen4, &kU8S8Fip, 6, 3, 2.85, CATAMOUNT_KERNEL(kGemmU8S8Fip), "fip", kReduced},
  });
  return table;
}

}  // namespace catamount::cpu
