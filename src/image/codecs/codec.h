// The interface of each file format's decoder. Every function throws InputError for a file that is
// corrupt, truncated or too large.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "base/check.h"
#include "base/limits.h"
#include "image/bitmap.h"
#include "image/orientation.h"

namespace catamount {

/// Rejects a size that is empty or exceeds the limits. `what` is the subject of the error message.
inline void CheckImageSize(ImageSize size, int64_t max_pixels,
                           std::string_view what = "the image") {
  max_pixels = std::min(max_pixels, kMaxImagePixels);
  Check<InputError>(size.width > 0 && size.height > 0, "{} has the invalid size {}x{}", what,
                    size.width, size.height);
  Check<InputError>(size.width <= kMaxImageSide && size.height <= kMaxImageSide &&
                        size.pixel_count() <= max_pixels,
                    "{} has {}x{} pixels; the limit is {} on a side and {} in all", what,
                    size.width, size.height, kMaxImageSide, max_pixels);
}

/// For formats whose compressed stream has a size of its own.
inline void CheckDecodedSize(ImageSize decoded, ImageSize declared) {
  Check<InputError>(decoded == declared, "the image has {}x{} pixels, but its header says {}x{}",
                    decoded.width, decoded.height, declared.width, declared.height);
}

/// The maximum number of pixels by which tiles or coding blocks may extend past an image's edge.
inline constexpr int64_t kMaxPadding = 1024;

inline int64_t CountPaddedPixels(ImageSize size) {
  return (size.width + kMaxPadding) * (size.height + kMaxPadding);
}

inline constexpr int64_t kPixelBytes = sizeof(Pixel);

/// Maps the range of a sample of `bits` bits onto 0 to 65535.
inline uint16_t ScaleTo16Bits(uint32_t sample, int bits) {
  const uint32_t max = (1U << bits) - 1;
  return (sample * 65535 + max / 2) / max;
}

inline std::string_view AsText(std::span<const uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// The function table of a library that is loaded on first use. A missing library fails only the
/// images of its format, so the error is an InputError.
template <class Functions>
const Functions& LoadCodec() {
  try {
    static const Functions functions;
    return functions;
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

/// An image whose header has been read. No pixels are decoded or allocated yet.
struct StoredImage {
  /// For a codec that decodes only whole images: `decode_all<P>()` returns a BasicBitmap<P>.
  template <class DecodeAll>
  void SetDecoder(bool is_16_bit, const DecodeAll& decode_all) {
    const auto bind = [&]<class P>(std::function<BasicBitmap<P>(const Region&)>& decoder) {
      decoder = [decode_all](const Region& region) {
        return decode_all.template operator()<P>().Crop(region);
      };
    };
    is_16_bit ? bind(decode16) : bind(decode);
  }

  ImageSize size;  ///< Before the orientation is applied.
  Orientation orientation;
  /// An upper bound on the memory of decoding, the result included, apart from buffers of a few
  /// rows and state of a fixed size.
  int64_t peak_bytes = 0;
  /// Returns a region with stride_x() == 1. Call it at most once, while the file's bytes are valid.
  std::function<Bitmap(const Region&)> decode;
  /// Set instead of `decode` if the samples have more than 8 bits.
  std::function<Bitmap16(const Region&)> decode16;
};

inline constexpr std::string_view kImageFormatNames =
    "JPEG, PNG, WebP, BMP, TIFF, GIF, AVIF or HEIC";

/// Reads the header of `file` with the codec that its signature selects.
StoredImage OpenImage(std::span<const std::byte> file, int64_t max_pixels);

StoredImage OpenAvif(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenBmp(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenGif(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenHeic(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenJpeg(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenPng(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenTiff(std::span<const uint8_t> file, int64_t max_pixels);
StoredImage OpenWebp(std::span<const uint8_t> file, int64_t max_pixels);

}  // namespace catamount
