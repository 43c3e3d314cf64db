#include "image/decoder.h"

#include <algorithm>

namespace catamount {
namespace {

// BT.601 luma in 16-bit fixed point, as in Pillow's mode "L".
template <class Sample>
uint32_t ComputeLuma(const Sample* rgb) {
  return (19595U * rgb[0] + 38470U * rgb[1] + 7471U * rgb[2] + 32768U) >> 16;
}

void SetToLuma(Pixel& pixel) { pixel = ComputeLuma(GetBytes(&pixel)) * 0x01010101; }
void SetToLuma(Pixel16& pixel) { pixel.fill(ComputeLuma(pixel.data())); }

Bitmap KeepHighBytes(const Bitmap16& source) {
  Bitmap result({source.width(), source.height()});
  for (int64_t y = 0; y < source.height(); ++y) {
    for (int64_t x = 0; x < source.width(); ++x) {
      std::ranges::transform(*source.At(x, y), GetBytes(result.At(x, y)),
                             [](uint16_t sample) { return sample >> 8; });
    }
  }
  return result;
}

}  // namespace

ImageDecoder::ImageDecoder(std::span<const std::byte> file, bool grey, int64_t max_pixels)
    : stored_(OpenImage(file, max_pixels)), grey_(grey) {}

Region ImageDecoder::ToStoredRegion(const Region& region) const {
  const Orientation& orientation = stored_.orientation;
  Region stored = orientation.transpose ? region.Transpose() : region;
  if (orientation.flip_x) stored.left = stored_.size.width - stored.left - stored.width;
  if (orientation.flip_y) stored.top = stored_.size.height - stored.top - stored.height;
  return stored;
}

template <class P>
BasicBitmap<P> ImageDecoder::FinishPixels(BasicBitmap<P> bitmap) const {
  if (grey_) bitmap.ForEachPixel([](P& pixel) { SetToLuma(pixel); });
  if (stored_.orientation.flip_x) bitmap = bitmap.FlipX();
  if (stored_.orientation.flip_y) bitmap = bitmap.FlipY();
  return stored_.orientation.transpose ? bitmap.Transpose() : bitmap;
}

// NOLINTBEGIN(readability-make-member-function-const): they consume the decoder.
Bitmap ImageDecoder::Decode(const Region& region) && {
  const Region stored = ToStoredRegion(region);
  return FinishPixels(is_16_bit() ? KeepHighBytes(stored_.decode16(stored))
                                  : stored_.decode(stored));
}

Bitmap16 ImageDecoder::Decode16(const Region& region) && {
  return FinishPixels(stored_.decode16(ToStoredRegion(region)));
}
// NOLINTEND(readability-make-member-function-const)

}  // namespace catamount
