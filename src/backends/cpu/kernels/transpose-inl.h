// In-register transpose of a square matrix of 32-bit words.

// Highway includes this once for each target.
#if defined(CATAMOUNT_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef CATAMOUNT_TRANSPOSE_INL_H_
#undef CATAMOUNT_TRANSPOSE_INL_H_
#else
#define CATAMOUNT_TRANSPOSE_INL_H_
#endif

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {

using VectorSquare = std::array<Vec, kLanes>;

/// Calls `body(a, b)` for each pair of vectors that are kDistance apart.
template <int kDistance, class Body>
HWY_INLINE void ForEachPair(VectorSquare& square, const Body& body) {
  Unroll<kLanes>([&](auto i) CATAMOUNT_INLINE {
    if constexpr (i / kDistance % 2 == 0) body(square[i], square[i + kDistance]);
  });
}

/// The rounds of a transpose. Each shuffles pairs of vectors, and calls `after(a, b)` on each pair.
template <class After>
HWY_INLINE void ShuffleRounds([[maybe_unused]] VectorSquare& square,
                              [[maybe_unused]] const After& after) {
#if HWY_TARGET != HWY_SCALAR
  // Two rounds transpose each 4 x 4 block, and the rest move whole blocks.
  const auto interleave = [&](Vec& a, Vec& b) CATAMOUNT_INLINE {
    const Vec low = hn::InterleaveLower(Floats(), a, b);
    b = hn::InterleaveUpper(Floats(), a, b);
    after(a = low, b);
  };
  ForEachPair<2>(square, interleave);
  ForEachPair<1>(square, interleave);
#endif
#if HWY_TARGET == HWY_AVX2
  ForEachPair<4>(square, [&](Vec& a, Vec& b) CATAMOUNT_INLINE {
    const Vec low = hn::ConcatLowerLower(Floats(), b, a);
    b = hn::ConcatUpperUpper(Floats(), b, a);
    after(a = low, b);
  });
#elif HWY_TARGET == HWY_AVX3
  const auto deinterleave = [&](Vec& a, Vec& b) CATAMOUNT_INLINE {
    const Vec even{_mm512_shuffle_f32x4(a.raw, b.raw, 0x88)};
    b = Vec{_mm512_shuffle_f32x4(a.raw, b.raw, 0xdd)};
    after(a = even, b);
  };
  ForEachPair<4>(square, deinterleave);
  ForEachPair<8>(square, deinterleave);
#endif
}

HWY_INLINE void Transpose(VectorSquare& square) {
  ShuffleRounds(square, [](Vec& /*a*/, Vec /*b*/) CATAMOUNT_INLINE {});
}

/// Returns a vector whose lane i is the reduction of vector i. This is much cheaper than separate
/// horizontal reductions, since each round halves the number of live vectors.
template <class Combine>
HWY_INLINE Vec ReduceEach(VectorSquare& square, const Combine& combine) {
  ShuffleRounds(square, [&](Vec& a, Vec b) CATAMOUNT_INLINE { a = combine(a, b); });
  return square[0];
}

}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
