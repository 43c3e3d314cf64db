#include "backends/cpu/kernels/pack_lhs.h"

#include <cmath>
#include <limits>

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/pack_lhs.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

/// One segment of the rows of a batch.
struct SegmentRows {
  HWY_INLINE SegmentRows(const PackLhsArgs& args, int64_t segment, int64_t first)
      : pointers(args.in.pointers + segment * args.in.stride + first),
        offset(args.in.offset + segment * args.segment_step) {}

  /// Returns a copy that the optimizer cannot see through. It would otherwise spill every pointer.
  HWY_INLINE SegmentRows Reload() const {
    SegmentRows copy = *this;
    copy.pointers = HideFromOptimizer(pointers);
    return copy;
  }
  HWY_INLINE const float* GetPointer(int row, int64_t index) const {
    return static_cast<const float*>(pointers[row]) + (offset + index);
  }

  const void* const* pointers;
  int64_t offset;
};

/// Returns max(max_abs, |x|), or `max_abs` if x is NaN.
HWY_INLINE Vec UpdateMaxAbs(Vec max_abs, Vec x) {
#if HWY_TARGET == HWY_AVX3
  return Vec{_mm512_range_ps(max_abs.raw, x.raw, 0xb)};
#else
  return ClampMin(max_abs, hn::Abs(x));
#endif
}

/// Returns a function that multiplies by the equalization factors at `index`, if kEqualizes.
template <bool kEqualizes, class Lanes>
HWY_INLINE auto LoadEqualizer(const PackLhsArgs& args, int64_t index, Lanes lanes) {
  if constexpr (kEqualizes) {
    return [factors = lanes.Load(args.factors + index)](Vec x)
               CATAMOUNT_INLINE { return x * factors; };
  } else {
    return [](Vec x) CATAMOUNT_INLINE { return x; };
  }
}

/// Returns the scale of each row of a batch.
template <bool kInt16, bool kEqualizes>
HWY_INLINE Vec ComputeScales(const PackLhsArgs& args, int64_t first, int64_t count) {
  constexpr int kGroupRows = std::min(kLanes, kRegisters / 4);
  VectorSquare squares;
  VectorSquare maxima;
  Unroll<kLanes / kGroupRows>([&](auto part) CATAMOUNT_INLINE {
    constexpr int kFirst = part * kGroupRows;
    Unroll<kGroupRows>(
        [&](auto i) CATAMOUNT_INLINE { squares[kFirst + i] = maxima[kFirst + i] = Splat(0); });
    for (int64_t segment = 0; segment < args.in.segments && kFirst < count; ++segment) {
      const SegmentRows sources(args, segment, first);
      ForEachVector(0, args.in.depth, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
        const SegmentRows rows = sources.Reload();
        const auto equalize =
            LoadEqualizer<kEqualizes>(args, segment * args.in.depth + index, lanes);
        Unroll<kGroupRows>([&](auto i) CATAMOUNT_INLINE {
          const Vec x = equalize(lanes.Load(rows.GetPointer(kFirst + i, index)));
          squares[kFirst + i] = hn::MulAdd(x, x, squares[kFirst + i]);
          maxima[kFirst + i] = UpdateMaxAbs(maxima[kFirst + i], x);
        });
      });
    }
  });
  const auto values = static_cast<float>(args.in.segments * args.in.depth);
  const Vec mean_square =
      ReduceEach(squares, [](Vec a, Vec b) CATAMOUNT_INLINE { return a + b; }) * Splat(1 / values);
  const Vec max_abs =
      ReduceEach(maxima, [](Vec a, Vec b) CATAMOUNT_INLINE { return ClampMin(a, b); });
  // If the squares overflow or underflow, the maximum magnitude stands in for the RMS.
  const Vec rms =
      hn::IfThenElse(max_abs < Splat(1e-15F), max_abs, ClampMax(max_abs, hn::Sqrt(mean_square)));
  const Vec infinity = Splat(std::numeric_limits<float>::infinity());
  if constexpr (!kInt16) return hn::And(ClampMax(rms, Splat(0x1p126F)), infinity);

  // Rounding increases a row's norm by at most half the square root of its length.
  const float root = std::sqrt(values);
  const Vec scale = ClampMin(max_abs * Splat(1.0F / 16383), rms * Splat(root / (46300 - root / 2)));
  return hn::IfThenElse(hn::Or(hn::IsNaN(mean_square), max_abs == infinity),
                        Splat(std::numeric_limits<float>::quiet_NaN()), scale);
}

/// Multiplies two vectors by `factor`, and rounds them into one vector of int16.
HWY_INLINE Vec RoundToInt16(Vec low, Vec high, Vec factor) {
  const auto round = [&](Vec x)
                         CATAMOUNT_INLINE { return hn::MulAdd(x, factor, Splat(kRoundingBias)); };
#if HWY_TARGET == HWY_SCALAR
  return AsWords((AsInts(round(low)) & hn::Set(Ints(), 0xffff)) |
                 hn::ShiftLeft<16>(AsInts(round(high))));
#else
  const hn::Repartition<int16_t, Floats> halves;
  return hn::BitCast(Floats(), hn::ConcatEven(halves, hn::BitCast(halves, round(high)),
                                              hn::BitCast(halves, round(low))));
#endif
}

/// Writes word k of a batch's rows as vector k of `to`. Overruns by up to kLanes vectors.
template <OperandType kOperands, bool kEqualizes>
HWY_INLINE void TransposeBatch(const PackLhsArgs& args, int64_t first, int64_t count, Vec factor,
                               float* to) {
  const int64_t depth = args.in.depth;
  std::array<float, kLanes> factors;
  FullVector::Store(factor, factors.data());
  // Rows are usually evenly spaced, and a wrong guess only wastes the prefetch.
  const uintptr_t next_batch_distance =
      reinterpret_cast<uintptr_t>(args.in.pointers[first + count]) -
      reinterpret_cast<uintptr_t>(args.in.pointers[first]);
  for (int64_t segment = 0; segment < args.in.segments; ++segment) {
    const SegmentRows sources(args, segment, first);
    const auto load = [&](const float* from, auto lanes) CATAMOUNT_INLINE {
      Prefetch<2>(reinterpret_cast<uintptr_t>(from) + next_batch_distance);
      return lanes.Load(from);
    };
    const auto store = [&](int64_t word, const auto& words_of_row) CATAMOUNT_INLINE {
      VectorSquare square;
      Unroll<kLanes>([&](auto i) CATAMOUNT_INLINE { square[i] = words_of_row(i); });
      Transpose(square);
      Unroll<kLanes>([&](auto i) CATAMOUNT_INLINE {
        FullVector::Store(kOperands == OperandType::kFloat32 ? square[i] * factor : square[i],
                          to + (word + i) * kLanes);
      });
    };
    if constexpr (kOperands == OperandType::kScaledInt16) {
      const auto round = [&](int64_t index, auto low, auto high) CATAMOUNT_INLINE {
        const SegmentRows rows = sources.Reload();
        const float* const row_factors = HideFromOptimizer(factors.data());
        const int64_t factor_index = segment * depth + index;
        const auto equalize_low = LoadEqualizer<kEqualizes>(args, factor_index, low);
        const auto equalize_high = LoadEqualizer<kEqualizes>(args, factor_index + kLanes, high);
        store(index / 2, [&](int i) CATAMOUNT_INLINE {
          const float* from = HideFromOptimizer(rows.GetPointer(i, index));
          return RoundToInt16(equalize_low(load(from, low)),
                              equalize_high(load(from + kLanes, high)), Splat(row_factors[i]));
        });
      };
      int64_t index = 0;
      for (; depth - index >= int64_t{2} * kLanes; index += int64_t{2} * kLanes) {
        round(index, FullVector{}, FullVector{});
      }
      if (index < depth) {
        round(index, PartialVector{std::min<int64_t>(depth - index, kLanes)},
              PartialVector{std::max<int64_t>(depth - index - kLanes, 0)});
      }
    } else {
      ForEachVector(0, depth, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
        const SegmentRows rows = sources.Reload();
        store(index,
              [&](int i) CATAMOUNT_INLINE { return load(rows.GetPointer(i, index), lanes); });
      });
    }
    to += Arithmetic{kOperands}.GetPackedWords(depth) * kLanes;
  }
}

/// Returns `sum` plus the FIP step's result for x0 and x1 with zero weights.
template <OperandType kOperands>
HWY_INLINE Vec AddFipTerm(Vec sum, Vec x0, Vec x1) {
  if constexpr (kOperands == OperandType::kFloat32) return hn::MulAdd(x0, x1, sum);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kOperands == OperandType::kInt8) {
    const Vec offset =
        hn::BitCast(Floats(), hn::Set(hn::Repartition<int8_t, Floats>(), kFipInt8Offset));
    const Vec negative =
        hn::BitCast(Floats(), hn::Set(hn::Repartition<int8_t, Floats>(), -kFipInt8Offset));
    const Vec a = AddElements<int8_t>(x0, offset);
    const Vec b = AddElements<int8_t>(x1, negative);
    CATAMOUNT_X86_ASM("vpdpbusd", sum, a, b);
    return sum;
  }
#endif
  return AddInts(sum, DotInt16Pairs(x0, x1));
}

template <OperandType kOperands>
HWY_INLINE Vec ComputeCorrections(const float* words, int64_t count) {
  // Two alternating accumulators hide the latency of the addition.
  Vec sum = Splat(0);
  Vec other = Splat(0);
  for (int64_t k = 0; k + 3 <= count; k += 3) {
    const Vec added = AddFipTerm<kOperands>(sum, FullVector::Load(words + k * kLanes),
                                            FullVector::Load(words + (k + 1) * kLanes));
    sum = other;
    other = added;
  }
  return kOperands == OperandType::kFloat32
             ? hn::Neg(sum + other)
             : AsWords(hn::Zero(Ints()) - AsInts(AddInts(sum, other)));
}

template <OperandType kOperands, bool kEqualizes = false>
void PackAs(const PackLhsArgs& shared_args) {
  const PackLhsArgs args = shared_args;  // Stores cannot alias a copy.
  const int64_t words = args.in.segments * Arithmetic{kOperands}.GetPackedWords(args.in.depth);
  const RowBatches batches(args.rows, kLanes);
  const int64_t step = (2 + words) * kLanes;
  const auto store_corrections = [&](float* to) CATAMOUNT_INLINE {
    FullVector::Store(
        args.arithmetic.uses_fip ? ComputeCorrections<kOperands>(to + 2 * kLanes, words) : Splat(0),
        to + kLanes);
  };
  float* out = args.out;
  for (int64_t batch = 0, first = 0; first < args.rows; out += step) {
    const int64_t count = batches.GetSize(batch++);
    Vec scales = Splat(1);
    if constexpr (Arithmetic{kOperands, true}.scales_rows()) {
      scales =
          ComputeScales<(kOperands == OperandType::kScaledInt16), kEqualizes>(args, first, count);
    }
    const Vec factor = hn::IfThenZeroElse(scales == Splat(0), Splat(1) / scales);
    if (first > 0) store_corrections(out - step);  // Overlaps the square root and the division.
    FullVector::Store(scales, out);
    TransposeBatch<kOperands, kEqualizes>(args, first, count, factor, out + 2 * kLanes);
    first += count;
  }
  store_corrections(out - step);
}

void PackLhs(const PackLhsArgs& args) {
  switch (args.arithmetic.operands) {
    case OperandType::kFloat32:
      return PackAs<OperandType::kFloat32>(args);
    case OperandType::kScaledInt16:
      return args.factors != nullptr ? PackAs<OperandType::kScaledInt16, true>(args)
                                     : PackAs<OperandType::kScaledInt16>(args);
    case OperandType::kInt8:
      return PackAs<OperandType::kInt8>(args);
    case OperandType::kExactInt16:
      return PackAs<OperandType::kExactInt16>(args);
  }
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kPackLhs, PackLhs)
#endif
