#include <libheif/heif.h>

#include <algorithm>

#include "base/shared_library.h"
#include "image/codecs/codec.h"

namespace catamount {
namespace {

struct HeifLibrary {
  // It loads the decoder plugins, in the builds of libheif that have any.
  HeifLibrary() { init(nullptr); }

  SharedLibrary library{{"libheif.so.1"}, "decoding HEIC needs the package libheif1"};
  CATAMOUNT_IMPORT(heif_, context_alloc);
  CATAMOUNT_IMPORT(heif_, context_free);
  CATAMOUNT_IMPORT(heif_, context_get_primary_image_handle);
  CATAMOUNT_IMPORT(heif_, context_read_from_memory_without_copy);
  CATAMOUNT_IMPORT(heif_, context_set_max_decoding_threads);
  CATAMOUNT_IMPORT(heif_, context_set_maximum_image_size_limit);
  CATAMOUNT_IMPORT(heif_, decode_image);
  CATAMOUNT_IMPORT(heif_, image_get_bits_per_pixel_range);
  CATAMOUNT_IMPORT(heif_, image_get_height);
  CATAMOUNT_IMPORT(heif_, image_get_plane);
  CATAMOUNT_IMPORT(heif_, image_get_width);
  CATAMOUNT_IMPORT(heif_, image_handle_get_height);
  CATAMOUNT_IMPORT(heif_, image_handle_get_ispe_height);
  CATAMOUNT_IMPORT(heif_, image_handle_get_ispe_width);
  CATAMOUNT_IMPORT(heif_, image_handle_get_luma_bits_per_pixel);
  CATAMOUNT_IMPORT(heif_, image_handle_get_width);
  CATAMOUNT_IMPORT(heif_, image_handle_release);
  CATAMOUNT_IMPORT(heif_, image_release);
  CATAMOUNT_IMPORT(heif_, init);
};

void CheckHeifError(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  Fail<InputError>("the HEIC image is truncated, damaged or unsupported: {}", error.message);
}

template <class P>
BasicBitmap<P> DecodeHeic(const heif_image_handle* handle, ImageSize size) {
  constexpr bool kIs16Bit = kSampleBits<P> == 16;
  constexpr heif_channel kChannel = heif_channel_interleaved;
  const auto& heif = LoadCodec<HeifLibrary>();
  heif_image* image = nullptr;
  CheckHeifError(heif.decode_image(
      handle, &image, heif_colorspace_RGB,
      kIs16Bit ? heif_chroma_interleaved_RRGGBBAA_LE : heif_chroma_interleaved_RGBA, nullptr));
  const std::shared_ptr<heif_image> owner(image, heif.image_release);
  CheckDecodedSize({heif.image_get_width(image, kChannel), heif.image_get_height(image, kChannel)},
                   size);
  int stride = 0;
  uint8_t* pixels = heif.image_get_plane(image, kChannel, &stride);
  BasicBitmap<P> bitmap =
      BasicBitmap<P>({stride / int{sizeof(P)}, size.height}, std::shared_ptr<void>(owner, pixels))
          .Crop({0, 0, size.width, size.height});
  if constexpr (kIs16Bit) {
    const int bits = std::clamp(heif.image_get_bits_per_pixel_range(image, kChannel), 1, 16);
    bitmap.ForEachPixel([bits](Pixel16& pixel) {
      for (uint16_t& sample : pixel) sample = ScaleTo16Bits(sample, bits);
    });
  }
  return bitmap;
}

}  // namespace

// libheif applies the container's crop, rotation and mirroring. The EXIF tag only repeats them.
StoredImage OpenHeic(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto& heif = LoadCodec<HeifLibrary>();
  const std::shared_ptr<heif_context> context(heif.context_alloc(), heif.context_free);
  heif.context_set_max_decoding_threads(context.get(), 0);
  CheckHeifError(
      heif.context_read_from_memory_without_copy(context.get(), file.data(), file.size(), nullptr));
  heif_image_handle* primary = nullptr;
  CheckHeifError(heif.context_get_primary_image_handle(context.get(), &primary));
  const std::shared_ptr<heif_image_handle> handle(primary, heif.image_handle_release);

  const ImageSize size = {heif.image_handle_get_width(primary),
                          heif.image_handle_get_height(primary)};
  const ImageSize uncropped = {heif.image_handle_get_ispe_width(primary),
                               heif.image_handle_get_ispe_height(primary)};
  CheckImageSize(size, max_pixels);
  CheckImageSize(uncropped, max_pixels);
  // A grid declares its size a second time.
  heif.context_set_maximum_image_size_limit(
      context.get(), static_cast<int>(std::max(uncropped.width, uncropped.height) + kMaxPadding));

  // The decoder's planes and block data, libheif's copy, and a copy for each conversion step.
  const int64_t sample_bytes = heif.image_handle_get_luma_bits_per_pixel(primary) > 8 ? 2 : 1;
  StoredImage image = {
      .size = size,
      .peak_bytes = CountPaddedPixels(uncropped) * 16 * sample_bytes + 3 * std::ssize(file)};
  image.SetDecoder(sample_bytes == 2,
                   [context, handle, size]<class P> { return DecodeHeic<P>(handle.get(), size); });
  return image;
}

}  // namespace catamount
