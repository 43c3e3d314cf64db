// The int16 GEMM microkernels, for AVX2 and AVX-512. They compute half layers and int8 Winograd.

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm_s16.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

struct Int16Dot : DotDefaults {
  [[maybe_unused]] static constexpr Arithmetic kArithmetic{OperandType::kScaledInt16};
  static constexpr int GetSpareRegisters(int vectors) { return vectors + 2; }

  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    return AddInts(sum, DotInt16Pairs(inputs, weights));
  }
};

struct Int16VnniDot : Int16Dot {
#ifdef CATAMOUNT_X86_ASM
  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    CATAMOUNT_X86_ASM("vpdpwssd", sum, inputs, weights);
    return sum;
  }
#endif
};

/// Exact: adding two int16 operands cannot overflow, and the int32 sums wrap back into range.
struct Int16FipDot : FipDot<Int16VnniDot> {
#ifdef CATAMOUNT_X86_ASM
  static HWY_INLINE Vec Add(Vec a, Vec b) { return AddElements<int16_t>(a, b); }
#endif
};

constexpr auto& GemmS16 = RunGemm<Int16Dot, kHasInt16>;
constexpr auto& GemmS16Vnni = RunGemm<Int16VnniDot, kHasInt16>;
constexpr auto& GemmS16Fip = RunGemm<Int16FipDot, kIsAvx512>;

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kGemmS16, GemmS16)
CATAMOUNT_DEFINE_KERNEL(kGemmS16Vnni, GemmS16Vnni)
CATAMOUNT_DEFINE_KERNEL(kGemmS16Fip, GemmS16Fip)
#endif
