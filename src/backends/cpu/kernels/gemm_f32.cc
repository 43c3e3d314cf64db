// The f32 GEMM microkernels.

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm_f32.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

struct FloatDot : DotDefaults {
  static constexpr Arithmetic kArithmetic{};
  static constexpr int GetSpareRegisters(int vectors) { return vectors + 1; }

  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    return hn::MulAdd(inputs, weights, sum);
  }
};

/// A tile is recomputed with plain steps if its sums are NaN, or so small that cancellation shows.
struct FloatFipDot : FipDot<FloatDot> {
#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    CATAMOUNT_X86_ASM("vfmadd231ps", sum, inputs, weights);  // Only to fix the instruction order.
    return sum;
  }
#endif

  static HWY_INLINE Vec Add(Vec a, Vec b) { return a + b; }
};

constexpr auto& GemmF32 = RunGemm<FloatDot>;
constexpr auto& GemmF32Fip = RunGemm<FloatFipDot, kIsAvx512>;

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kGemmF32, GemmF32)
CATAMOUNT_DEFINE_KERNEL(kGemmF32Fip, GemmF32Fip)
#endif
