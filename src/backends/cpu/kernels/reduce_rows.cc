#include "backends/cpu/kernels/reduce_rows.h"

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/reduce_rows.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

template <Reduction kKind>
HWY_INLINE Vec Combine(Vec result, Vec value, float weight) {
  if constexpr (kKind == Reduction::kSum) return hn::MulAdd(value, Splat(weight), result);
  return kKind == Reduction::kMax ? ClampMin(result, value) : ClampMax(result, value);
}

template <Reduction kKind, int kVectors, class Lanes>
HWY_INLINE void ReduceVectors(const float* in, const Tap* taps, int64_t count, float* out,
                              Lanes lanes) {
  std::array<Vec, kVectors> results;
  Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE { results[v] = Splat(GetIdentity(kKind)); });
  for (const Tap* tap = taps; tap < taps + count; ++tap) {
    Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE {
      results[v] =
          Combine<kKind>(results[v], lanes.Load(in + tap->offset + v * kLanes), tap->weight);
    });
  }
  Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE { lanes.Store(results[v], out + v * kLanes); });
}

template <Reduction kKind>
void ReduceRowsAs(const ReduceRowsArgs& shared_args) {
  constexpr int kVectors = 4;
  constexpr int kBlock = kVectors * kLanes;
  const ReduceRowsArgs args = shared_args;  // Stores cannot alias a copy.
  for (int64_t i = 0; i < args.outputs; ++i) {
    const float* in = static_cast<const float*>(args.in) + i * args.in_step;
    const Tap* taps = args.taps + i * args.tap_step;
    float* out = static_cast<float*>(args.out) + i * args.out_step;
    int64_t done = 0;
    for (; done + kBlock <= args.length; done += kBlock) {
      ReduceVectors<kKind, kVectors>(in + done, taps, args.tap_count, out + done, FullVector{});
    }
    ForEachVector(done, args.length, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
      ReduceVectors<kKind, 1>(in + index, taps, args.tap_count, out + index, lanes);
    });
    if (kKind != Reduction::kSum || args.divisor == 1) continue;
    ForEachVector(0, args.length, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
      lanes.Store(lanes.Load(out + index) / Splat(args.divisor), out + index);
    });
  }
}

template <Reduction kKind>
float ReduceContiguousAs(const float* values, int64_t count) {
  const Vec identity = Splat(GetIdentity(kKind));
  Vec result = identity;
  ForEachVector(0, count, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
    result = Combine<kKind>(result, lanes.Blend(lanes.Load(values + index), identity), 1);
  });
  if constexpr (kKind == Reduction::kSum) return HorizontalSum(result);
  return kKind == Reduction::kMax ? HorizontalMax(result) : -HorizontalMax(hn::Neg(result));
}

void ReduceRows(const ReduceRowsArgs& args) {
  if (args.reduction == Reduction::kSum) return ReduceRowsAs<Reduction::kSum>(args);
  return args.reduction == Reduction::kMax ? ReduceRowsAs<Reduction::kMax>(args)
                                           : ReduceRowsAs<Reduction::kMin>(args);
}

/// The last vector overlaps the previous one, so a row must be at least one vector long.
template <class Tag>
void ReduceMaxUint8(const ReduceRowsArgs& shared_args) {
  constexpr int64_t kCount = hn::MaxLanes(Tag());
  const ReduceRowsArgs args = shared_args;  // Stores cannot alias a copy.
  for (int64_t i = 0; i < args.outputs; ++i) {
    const auto* in = static_cast<const uint8_t*>(args.in) + i * args.in_step;
    const Tap* taps = args.taps + i * args.tap_step;
    for (int64_t done = 0; done < args.length; done += kCount) {
      const int64_t index = std::min(done, args.length - kCount);
      auto max = hn::Zero(Tag());
      for (int64_t tap = 0; tap < args.tap_count; ++tap) {
        max = hn::Max(max, hn::LoadU(Tag(), in + taps[tap].offset + index));
      }
      hn::StoreU(max, Tag(), static_cast<uint8_t*>(args.out) + i * args.out_step + index);
    }
  }
}

void ReduceRowsUint8(const ReduceRowsArgs& args) {
  if (args.length >= 64) return ReduceMaxUint8<hn::CappedTag<uint8_t, 64>>(args);
  args.length >= 16 ? ReduceMaxUint8<hn::CappedTag<uint8_t, 16>>(args)
                    : ReduceMaxUint8<hn::CappedTag<uint8_t, 1>>(args);
}

float ReduceContiguous(Reduction reduction, const float* values, int64_t count) {
  if (reduction == Reduction::kSum) return ReduceContiguousAs<Reduction::kSum>(values, count);
  return reduction == Reduction::kMax ? ReduceContiguousAs<Reduction::kMax>(values, count)
                                      : ReduceContiguousAs<Reduction::kMin>(values, count);
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kReduceRows, ReduceRows)
CATAMOUNT_DEFINE_KERNEL(kReduceRowsUint8, ReduceRowsUint8)
CATAMOUNT_DEFINE_KERNEL(kReduceContiguous, ReduceContiguous)
#endif
