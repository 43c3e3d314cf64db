// The uint8 x int8 GEMM microkernels. All of them give the exact int32 sums.

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/gemm_u8s8.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// x86's 8-bit multiply saturates at 16 bits, so this widens the even and odd elements first.
struct Int8Dot : DotDefaults {
  static constexpr Arithmetic kArithmetic{OperandType::kInt8};
  static constexpr int GetSpareRegisters(int vectors) { return 2 * vectors + 4; }

  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
#ifdef CATAMOUNT_X86_ASM
    const auto x = hn::BitCast(hn::RebindToUnsigned<Int16s>(), inputs);
    const auto w = hn::BitCast(Int16s(), weights);
    const auto multiply = [](auto a, auto b) CATAMOUNT_INLINE {
      return DotInt16Pairs(hn::BitCast(Floats(), a), hn::BitCast(Floats(), b));
    };
    sum = AddInts(sum, multiply(x & hn::Set(hn::RebindToUnsigned<Int16s>(), 0xff),
                                hn::ShiftRight<8>(hn::ShiftLeft<8>(w))));
    return AddInts(sum, multiply(hn::ShiftRight<8>(x), hn::ShiftRight<8>(w)));
#else
    Unroll<4>([&](auto i) CATAMOUNT_INLINE {
      sum = AddInts(sum, AsWords((ExtractSigned<8, i>(inputs) & hn::Set(Ints(), 0xff)) *
                                 ExtractSigned<8, i>(weights)));
    });
    return sum;
#endif
  }
};

struct Acc16x2Dot;
struct Acc16x4Dot;

#if HWY_TARGET == HWY_AVX2
/// Adds two products in int16 with the saturating multiply, which OperandRange::kBoundedPairs keeps
/// from saturating.
struct Acc16x2Dot : Int8Dot {
  static constexpr int GetSpareRegisters(int vectors) { return vectors + 4; }

  static HWY_INLINE Vec SumPairs(Vec inputs, Vec weights) {
    return AsWords(IntVec{_mm256_maddubs_epi16(AsInts(inputs).raw, AsInts(weights).raw)});
  }
  static HWY_INLINE Vec AddWidened(Vec sum, Vec int16_sums) {
    return AddInts(sum, DotInt16Pairs(int16_sums, hn::BitCast(Floats(), hn::Set(Int16s(), 1))));
  }
  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    return AddWidened(sum, SumPairs(inputs, weights));
  }
};

/// Adds four products in int16, since widening also occupies a multiplier. Requires kReduced.
struct Acc16x4Dot : Acc16x2Dot {
  static constexpr int GetSpareRegisters(int vectors) { return 2 * vectors + 4; }

  static HWY_INLINE Vec AccumulateTwo(Vec sum, Vec x0, Vec w0, Vec x1, Vec w1) {
    return AddWidened(sum, AddElements<int16_t>(SumPairs(x0, w0), SumPairs(x1, w1)));
  }
};
#endif

/// Uses VNNI or Arm's SDOT.
struct NativeInt8Dot : Int8Dot {
  static constexpr int GetSpareRegisters(int vectors) { return vectors + 2; }

#ifdef CATAMOUNT_X86_ASM
  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    CATAMOUNT_X86_ASM("vpdpbusd", sum, inputs, weights);
    return sum;
  }
#elif HWY_ARCH_ARM_A64
  static HWY_INLINE Vec Accumulate(Vec sum, Vec inputs, Vec weights) {
    // Flipping the top bit subtracts the packing's `lhs_offset`, 128, from each element.
    const IntVec signed_inputs = AsInts(inputs) ^ hn::Set(Ints(), static_cast<int32_t>(0x80808080));
    asm(".arch armv8.2-a+crypto+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(signed_inputs.raw), "w"(weights.raw));
    return sum;
  }
#endif
};

struct Int8FipDot : FipDot<NativeInt8Dot> {
#ifdef CATAMOUNT_X86_ASM
  static HWY_INLINE Vec Add(Vec a, Vec b) { return AddElements<uint8_t>(a, b); }
#endif
};

constexpr auto& GemmU8S8 = RunGemm<Int8Dot>;
constexpr auto& GemmU8S8Acc16x2 = RunGemm<Acc16x2Dot, kIsAvx2>;
constexpr auto& GemmU8S8Acc16x4 = RunGemm<Acc16x4Dot, kIsAvx2>;
constexpr auto &GemmU8S8Dot = RunGemm < NativeInt8Dot, kHasInt16 || HWY_ARCH_ARM > ;
constexpr auto& GemmU8S8Fip = RunGemm<Int8FipDot, kIsAvx512>;

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kGemmU8S8, GemmU8S8)
CATAMOUNT_DEFINE_KERNEL(kGemmU8S8Acc16x2, GemmU8S8Acc16x2)
CATAMOUNT_DEFINE_KERNEL(kGemmU8S8Acc16x4, GemmU8S8Acc16x4)
CATAMOUNT_DEFINE_KERNEL(kGemmU8S8Dot, GemmU8S8Dot)
CATAMOUNT_DEFINE_KERNEL(kGemmU8S8Fip, GemmU8S8Fip)
#endif
