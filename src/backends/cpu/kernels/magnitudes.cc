#include "backends/cpu/kernels/magnitudes.h"

#include "backends/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/magnitudes.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace catamount::cpu::HWY_NAMESPACE {
namespace {

void SumRowMagnitudes(const MagnitudeSumArgs& shared_args) {
  const MagnitudeSumArgs args = shared_args;  // Stores cannot alias a copy.
  for (int64_t row = 0; row < args.rows; ++row) {
    const float* in = args.in + row * args.stride;
    Vec sum = Splat(0);
    ForEachVector(0, args.columns, [&](int64_t column, auto lanes) CATAMOUNT_INLINE {
      sum = hn::MulAdd(hn::Abs(lanes.Load(in + column)), lanes.Load(args.weights + column), sum);
    });
    args.out[row] = HorizontalSum(sum);
  }
}

/// Adds `kRows` rows, starting at `first_row`, to the column sums.
template <int kRows>
HWY_INLINE void AccumulateRows(const MagnitudeSumArgs& args, int64_t first_row) {
  std::array<Vec, kRows> weights;
  Unroll<kRows>([&](auto i) CATAMOUNT_INLINE { weights[i] = Splat(args.weights[first_row + i]); });
  const float* in = args.in + first_row * args.stride;
  ForEachVector(0, args.columns, [&](int64_t column, auto lanes) CATAMOUNT_INLINE {
    Vec sum = lanes.Load(args.out + column);
    Unroll<kRows>([&](auto i) CATAMOUNT_INLINE {
      sum = hn::MulAdd(hn::Abs(lanes.Load(in + i * args.stride + column)), weights[i], sum);
    });
    lanes.Store(sum, args.out + column);
  });
}

void SumColumnMagnitudes(const MagnitudeSumArgs& shared_args) {
  constexpr int kRows = 8;
  const MagnitudeSumArgs args = shared_args;  // Stores cannot alias a copy.
  std::fill_n(args.out, args.columns, 0.0F);
  int64_t row = 0;
  for (; row + kRows <= args.rows; row += kRows) AccumulateRows<kRows>(args, row);
  for (; row < args.rows; ++row) AccumulateRows<1>(args, row);
}

/// x * 0 is zero for a finite x, and NaN otherwise.
bool AreAllFinite(const float* values, int64_t count) {
  constexpr int kVectors = 8;  // Independent sums hide the latency of the addition.
  constexpr int kBlock = kVectors * kLanes;
  std::array<Vec, kVectors> sums;
  Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE { sums[v] = Splat(0); });
  int64_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE {
      sums[v] = hn::MulAdd(FullVector::Load(values + done + v * kLanes), Splat(0), sums[v]);
    });
  }
  Vec sum = Splat(0);
  Unroll<kVectors>([&](auto v) CATAMOUNT_INLINE { sum = sum + sums[v]; });
  ForEachVector(done, count, [&](int64_t index, auto lanes) CATAMOUNT_INLINE {
    sum = hn::MulAdd(lanes.Load(values + index), Splat(0), sum);
  });
  return HorizontalSum(sum) == 0;
}

}  // namespace
}  // namespace catamount::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
CATAMOUNT_DEFINE_KERNEL(kSumRowMagnitudes, SumRowMagnitudes)
CATAMOUNT_DEFINE_KERNEL(kSumColumnMagnitudes, SumColumnMagnitudes)
CATAMOUNT_DEFINE_KERNEL(kAreAllFinite, AreAllFinite)
#endif
