// Decodes an image of any supported format, with its orientation applied.
#pragma once

#include <cstddef>
#include <span>

#include "base/limits.h"
#include "image/bitmap.h"
#include "image/codecs/codec.h"

namespace catamount {

class ImageDecoder {
 public:
  /// Detects the format of `file`, which must outlive the decoder, and reads its header. With
  /// `grey`, all three channels of each pixel get its luma. Throws InputError.
  explicit ImageDecoder(std::span<const std::byte> file, bool grey = false,
                        int64_t max_pixels = kMaxImagePixels);

  ImageSize size() const {
    return stored_.orientation.transpose ? stored_.size.Transpose() : stored_.size;
  }

  /// Whether the file's samples have more than 8 bits.
  bool is_16_bit() const { return stored_.decode16 != nullptr; }
  /// See StoredImage::peak_bytes.
  int64_t peak_bytes() const { return stored_.peak_bytes; }

  /// Returns the pixels of a non-empty `region`, identical to those of a full decode. 16-bit
  /// samples are reduced to their high byte. Throws InputError.
  Bitmap Decode(const Region& region) &&;
  /// The same with all 16 bits. It requires is_16_bit().
  Bitmap16 Decode16(const Region& region) &&;

 private:
  Region ToStoredRegion(const Region& region) const;
  /// Applies the grey conversion and the orientation.
  template <class P>
  BasicBitmap<P> FinishPixels(BasicBitmap<P> bitmap) const;

  StoredImage stored_;
  bool grey_;
};

}  // namespace catamount
