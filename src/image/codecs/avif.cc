#include <avif/avif.h>

#include <array>

#include "base/shared_library.h"
#include "image/codecs/codec.h"

namespace catamount {
namespace {

struct AvifLibrary {
  // The layout of libavif's structs changes with the soname, which must match the header.
  SharedLibrary library{{AVIF_VERSION_MAJOR == 0 ? "libavif.so.15" : "libavif.so.16"},
                        AVIF_VERSION_MAJOR == 0 ? "decoding AVIF needs the package libavif15"
                                                : "decoding AVIF needs the package libavif16"};
  CATAMOUNT_IMPORT(avif, DecoderCreate);
  CATAMOUNT_IMPORT(avif, DecoderDestroy);
  CATAMOUNT_IMPORT(avif, DecoderNextImage);
  CATAMOUNT_IMPORT(avif, DecoderParse);
  CATAMOUNT_IMPORT(avif, DecoderSetIOMemory);
  CATAMOUNT_IMPORT(avif, ImageYUVToRGB);
  CATAMOUNT_IMPORT(avif, ResultToString);
  CATAMOUNT_IMPORT(avif, RGBImageSetDefaults);
};

void CheckAvifResult(avifResult result, const avifDecoder& decoder) {
  if (result == AVIF_RESULT_OK) return;
  Check<InputError>(result != AVIF_RESULT_TRUNCATED_DATA, "the AVIF image is truncated");
  const char* detail = decoder.diag.error;
  Fail<InputError>("the AVIF image is truncated, damaged or unsupported: {}",
                   *detail != 0 ? detail : LoadCodec<AvifLibrary>().ResultToString(result));
}

/// The container's rotation and mirroring override the EXIF tag.
Orientation GetAvifOrientation(const avifImage& image) {
  // Indexed by 90-degree anticlockwise rotations, then by mirroring: none, vertical, horizontal.
  constexpr std::array<std::array<int, 3>, 4> kTags = {
      {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}}};
  const auto [mirror_axis] = image.imir;
  const bool is_rotated = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0;
  const bool is_mirrored = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0;
  const int tag =
      kTags[is_rotated ? image.irot.angle % 4 : 0][is_mirrored ? 1 + mirror_axis % 2 : 0];
  if (tag != 1 || FindExifOrientation(AsText({image.exif.data, image.exif.size}))) {
    return Orientation::FromTag(tag);
  }
  return Orientation::FromTag(FindXmpOrientation(AsText({image.xmp.data, image.xmp.size})));
}

template <class P>
BasicBitmap<P> DecodeAvif(avifDecoder& decoder, ImageSize size) {
  const auto& avif = LoadCodec<AvifLibrary>();
  CheckAvifResult(avif.DecoderNextImage(&decoder), decoder);
  CheckDecodedSize({decoder.image->width, decoder.image->height}, size);
  BasicBitmap<P> bitmap(size);
  avifRGBImage rgb;
  avif.RGBImageSetDefaults(&rgb, decoder.image);
  rgb.depth = kSampleBits<P>;
  rgb.format = AVIF_RGB_FORMAT_RGBA;
  rgb.pixels = reinterpret_cast<uint8_t*>(bitmap.At(0, 0));
  rgb.rowBytes = size.width * sizeof(P);
  CheckAvifResult(avif.ImageYUVToRGB(decoder.image, &rgb), decoder);
  return bitmap;
}

}  // namespace

StoredImage OpenAvif(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto& avif = LoadCodec<AvifLibrary>();
  const std::shared_ptr<avifDecoder> decoder(avif.DecoderCreate(), avif.DecoderDestroy);
  decoder->strictFlags = AVIF_STRICT_DISABLED;  // Older encoders omit required properties.
  decoder->imageDimensionLimit = 0;             // CheckImageSize applies the limit.
  CheckAvifResult(avif.DecoderSetIOMemory(decoder.get(), file.data(), file.size()), *decoder);
  CheckAvifResult(avif.DecoderParse(decoder.get()), *decoder);
  const ImageSize size = {decoder->image->width, decoder->image->height};
  CheckImageSize(size, max_pixels);
  // The AV1 stream has its own size, which must not exceed the container's by more than padding.
  const int64_t padded_pixels = CountPaddedPixels(size);
  decoder->imageSizeLimit = std::min<int64_t>(padded_pixels, AVIF_DEFAULT_IMAGE_SIZE_LIMIT);

  // Four planes, twice for a grid or film grain; the decoder's block data; and the RGBA result.
  const int64_t sample_bytes = decoder->image->depth > 8 ? 2 : 1;
  StoredImage image = {.size = size,
                       .orientation = GetAvifOrientation(*decoder->image),
                       .peak_bytes = padded_pixels * 14 * sample_bytes};
  image.SetDecoder(sample_bytes == 2,
                   [decoder, size]<class P> { return DecodeAvif<P>(*decoder, size); });
  return image;
}

}  // namespace catamount
