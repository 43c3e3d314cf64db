// Basic float and integer vector operations. No load or store accesses memory past a row's end.

// Highway includes this once for each target.
#if defined(CATAMOUNT_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CATAMOUNT_VECTOR_INL_H_
#undef CATAMOUNT_VECTOR_INL_H_
#else
#define CATAMOUNT_VECTOR_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vec = hn::Vec<Floats>;

inline constexpr int kLanes = hn::MaxLanes(Floats());
inline constexpr bool kIsAvx2 = HWY_TARGET == HWY_AVX2;
inline constexpr bool kIsAvx512 = HWY_TARGET == HWY_AVX3;
inline constexpr int kRegisters = kIsAvx512 || HWY_ARCH_ARM ? 32 : 16;

HWY_INLINE Vec Splat(float value) { return hn::Set(Floats(), value); }

/// All lanes of a vector.
struct FullVector {
  static constexpr int64_t count = kLanes;

  static HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Floats(), from); }
  static HWY_INLINE void Store(Vec value, float* to) { hn::StoreU(value, Floats(), to); }
  static HWY_INLINE Vec Blend(Vec value, Vec /*others*/) { return value; }
};

/// The first `count` lanes of a vector. The others load as zero.
struct PartialVector {
  int64_t count;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  HWY_INLINE Vec Load(const float* from) const { return hn::MaskedLoad(GetMask(), Floats(), from); }
  HWY_INLINE void Store(Vec value, float* to) const {
    hn::BlendedStore(value, GetMask(), Floats(), to);
  }
#else
  HWY_INLINE Vec Load(const float* from) const {
    std::array<float, kLanes> lanes{};
    std::copy_n(from, count, lanes.data());
    return FullVector::Load(lanes.data());
  }
  HWY_INLINE void Store(Vec value, float* to) const {
    std::array<float, kLanes> lanes;
    FullVector::Store(value, lanes.data());
    std::copy_n(lanes.data(), count, to);
  }
#endif
  /// Returns `value` in the first `count` lanes, and `others` in the rest.
  HWY_INLINE Vec Blend(Vec value, Vec others) const {
    return hn::IfThenElse(GetMask(), value, others);
  }
  HWY_INLINE hn::Mask<Floats> GetMask() const { return hn::FirstN(Floats(), count); }
};

/// Calls `body(index, lanes)` for each vector of [begin, end), with a FullVector or a
/// PartialVector.
template <class Body>
HWY_INLINE void ForEachVector(int64_t begin, int64_t end, const Body& body) {
  for (; begin + kLanes <= end; begin += kLanes) body(begin, FullVector{});
  if (begin < end) body(begin, PartialVector{end - begin});
}

/// Calls `body(i)` for each i in [0, kCount), as a compile-time constant.
template <int kCount, class Body>
HWY_INLINE void Unroll(const Body& body) {
  if constexpr (kCount > 0) {
    Unroll<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

/// Prefetches a line into the L1 or L2 cache. `address` need not be mapped.
template <int kCache = 1>
HWY_INLINE void Prefetch(uintptr_t address) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 4 - kCache);
}

/// Prefetches a line in the exclusive state. A read prefetch would leave it shared with other
/// cores.
HWY_INLINE void PrefetchForWrite(const void* address) {
#if HWY_ARCH_X86
  // The builtin needs a target flag that Highway does not set. Older CPUs treat this as a no-op.
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Returns `value` through an optimization barrier. The compiler then recomputes what derives from
/// it, instead of keeping that in registers or spilling it.
template <class T>
HWY_INLINE T HideFromOptimizer(T value) {
  asm volatile("" : "+r"(value));
  return value;
}

// Each returns `x` if either operand is NaN, as the x86 instructions do.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
HWY_INLINE Vec ClampMin(Vec x, Vec low) { return hn::Max(low, x); }
HWY_INLINE Vec ClampMax(Vec x, Vec high) { return hn::Min(high, x); }
#else
HWY_INLINE Vec ClampMin(Vec x, Vec low) { return hn::IfThenElse(x < low, low, x); }
HWY_INLINE Vec ClampMax(Vec x, Vec high) { return hn::IfThenElse(high < x, high, x); }
#endif

HWY_INLINE Vec Clamp(Vec x, Vec low, Vec high) { return ClampMax(ClampMin(x, low), high); }

HWY_INLINE float HorizontalSum(Vec x) { return hn::GetLane(hn::SumOfLanes(Floats(), x)); }
HWY_INLINE float HorizontalMax(Vec x) { return hn::GetLane(hn::MaxOfLanes(Floats(), x)); }

// Emits `sum = name(sum, a, b)`. VNNI needs inline assembly, since none of Highway's targets
// enables it. The 256-bit variant uses the VEX encoding of AVX-VNNI, as such a CPU may lack
// AVX-512. `volatile` keeps the instructions in source order.
#undef CATAMOUNT_X86_ASM
#if HWY_TARGET == HWY_AVX3
#define CATAMOUNT_X86_ASM(name, sum, a, b) \
  asm volatile(name " %2, %1, %0" : "+v"((sum).raw) : "v"((a).raw), "v"((b).raw))
#elif HWY_TARGET == HWY_AVX2
#define CATAMOUNT_X86_ASM(name, sum, a, b) \
  asm volatile("%{vex%} " name " %2, %1, %0" : "+x"((sum).raw) : "x"((a).raw), "x"((b).raw))
#endif

inline constexpr bool kHasInt16 = kIsAvx2 || kIsAvx512;

using Ints = hn::RebindToSigned<Floats>;
using IntVec = hn::Vec<Ints>;

/// Bit casts.
HWY_INLINE IntVec AsInts(Vec words) { return hn::BitCast(Ints(), words); }
HWY_INLINE Vec AsWords(IntVec ints) { return hn::BitCast(Floats(), ints); }

HWY_INLINE Vec AddInts(Vec a, Vec b) { return AsWords(AsInts(a) + AsInts(b)); }

#ifdef CATAMOUNT_X86_ASM
/// Returns the wrapping sums of the elements of type T.
template <class T>
HWY_INLINE Vec AddElements(Vec a, Vec b) {
  const hn::Repartition<T, Floats> parts;
  return hn::BitCast(Floats(), hn::BitCast(parts, a) + hn::BitCast(parts, b));
}
#endif

/// Returns field `kIndex` of each word, sign-extended from `kBits` bits.
template <int kBits, int kIndex>
HWY_INLINE IntVec ExtractSigned(Vec words) {
  return hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits*(kIndex + 1)>(AsInts(words)));
}

/// Returns the dot product of the two int16 elements of each word.
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using Int16s = hn::Repartition<int16_t, Floats>;

HWY_INLINE Vec DotInt16Pairs(Vec a, Vec b) {
  IntVec unused = hn::Zero(Ints());  // Only other architectures split the sum in two.
  return AsWords(hn::ReorderWidenMulAccumulate(Ints(), hn::BitCast(Int16s(), a),
                                               hn::BitCast(Int16s(), b), hn::Zero(Ints()), unused));
}
#else
HWY_INLINE Vec DotInt16Pairs(Vec a, Vec b) {
  return AsWords(ExtractSigned<16, 0>(a) * ExtractSigned<16, 0>(b) +
                 ExtractSigned<16, 1>(a) * ExtractSigned<16, 1>(b));
}
#endif

/// Adding this rounds a float below 2^22 to an integer, ties to even, in its lowest bits.
inline constexpr float kRoundingBias = 0x1.8p23F;

}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
