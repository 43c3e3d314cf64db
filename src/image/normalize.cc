#include "image/normalize.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/normalize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace catamount::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

void NormalizePlaneOnTarget(const Bitmap& tile, const ChannelFormula& formula, float* plane,
                            int64_t stride) {
  const hn::CappedTag<float, kPlaneStep> floats;
  const hn::RebindToUnsigned<decltype(floats)> pixels;
  const hn::RebindToSigned<decltype(floats)> integers;
  const auto lanes = static_cast<int64_t>(hn::Lanes(floats));
  const int shift = 8 * formula.byte;
  const auto numerator = hn::Set(floats, formula.numerator);
  const auto denominator = hn::Set(floats, formula.denominator);
  const auto mean = hn::Set(floats, formula.mean);
  const auto deviation = hn::Set(floats, formula.deviation);
  for (int64_t y = 0; y < tile.height(); ++y) {
    const Pixel* from = tile.At(0, y);
    for (int64_t x = 0; x < tile.width(); x += lanes) {
      const auto shifted = hn::ShiftRightSame(hn::LoadU(pixels, from + x), shift);
      const auto pixel_value = hn::And(hn::BitCast(integers, shifted), hn::Set(integers, 255));
      const auto scaled =
          hn::Div(hn::Mul(hn::ConvertTo(floats, pixel_value), numerator), denominator);
      hn::StoreU(hn::Div(hn::Sub(scaled, mean), deviation), floats, plane + y * stride + x);
    }
  }
}

}  // namespace catamount::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace catamount {

HWY_EXPORT(NormalizePlaneOnTarget);

void NormalizePlane(const Bitmap& tile, const ChannelFormula& formula, float* plane,
                    int64_t stride) {
  HWY_DYNAMIC_DISPATCH(NormalizePlaneOnTarget)(tile, formula, plane, stride);
}

}  // namespace catamount
#endif
