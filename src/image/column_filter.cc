#include "image/column_filter.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/column_filter.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace catamount::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void FilterColumnTileOnTarget(const AxisFilter& filter, const Pixel* input, Pixel* output,
                              int64_t stride) {
  constexpr size_t kRowBytes = kColumnTileWidth * sizeof(Pixel);
  const hn::CappedTag<int32_t, kRowBytes / 4> sums;
  const hn::Rebind<uint8_t, decltype(sums)> bytes;
  const size_t lanes = hn::Lanes(sums);
  const int64_t taps = filter.taps;

  const int32_t* weights = filter.weights.data();
  int64_t row = 0;
  for (const int64_t start : filter.starts) {
    for (size_t column = 0; column < kRowBytes; column += 4 * lanes) {
      auto sum0 = hn::Set(sums, 1 << (kWeightBits - 1));
      auto sum1 = sum0;
      auto sum2 = sum0;
      auto sum3 = sum0;
      const uint8_t* from = GetBytes(input) + start * kRowBytes + column;
      for (int64_t tap = 0; tap < taps; ++tap, from += kRowBytes) {
        const auto weight = hn::Set(sums, weights[tap]);
        const auto term = [&](size_t vector) HWY_ATTR {
          return hn::Mul(weight, hn::PromoteTo(sums, hn::LoadU(bytes, from + vector * lanes)));
        };
        sum0 = hn::Add(sum0, term(0));
        sum1 = hn::Add(sum1, term(1));
        sum2 = hn::Add(sum2, term(2));
        sum3 = hn::Add(sum3, term(3));
      }
      uint8_t* to = GetBytes(output + row * stride) + column;
      const auto store = [&](size_t vector, decltype(sum0) sum) HWY_ATTR {
        hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<kWeightBits>(sum)), bytes,
                   to + vector * lanes);
      };
      store(0, sum0);
      store(1, sum1);
      store(2, sum2);
      store(3, sum3);
    }
    weights += taps;
    ++row;
  }
}

}  // namespace catamount::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace catamount {

HWY_EXPORT(FilterColumnTileOnTarget);

void FilterColumnTile(const AxisFilter& filter, const Pixel* input, Pixel* output, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(FilterColumnTileOnTarget)(filter, input, output, stride);
}

}  // namespace catamount
#endif
