// libtiff's RGBA interface reduces samples to 8 bits and multiplies them by alpha. Grey, RGB and
// CMYK samples are therefore read directly, and it converts only the other kinds.
#include <algorithm>
#include <cstring>
#include <vector>

#include "base/integer.h"
#include "image/codecs/codec.h"
#include "image/codecs/tiff_file.h"

namespace catamount {
namespace {

struct TiffLayout {
  int64_t block_row_bytes() const {
    return CeilDiv(block.width * (is_planar ? 1 : sample_count) * bits, 8);
  }

  ImageSize size;
  ImageSize block;  ///< A tile or a strip.
  int bits = 0;     ///< Per sample.
  int sample_count = 0;
  int photometric = 0;
  int color_count = 0;  ///< The samples that are not alpha, or 0 if libtiff must convert them.
  bool is_planar = false;
  bool is_premultiplied = false;
};

int CountColorSamples(int photometric) {
  if (photometric == PHOTOMETRIC_MINISBLACK || photometric == PHOTOMETRIC_MINISWHITE) return 1;
  if (photometric == PHOTOMETRIC_RGB) return 3;
  return photometric == PHOTOMETRIC_SEPARATED ? 4 : 0;
}

TiffLayout ReadTiffLayout(const TiffFile& file, int64_t max_pixels) {
  const auto get_length = [&](uint32_t tag) { return file.FindField<uint32_t>(tag).value_or(0); };
  const auto get_short = [&](uint32_t tag, uint16_t fallback) {
    return file.FindField<uint16_t>(tag).value_or(fallback);
  };
  TiffLayout layout = {
      .size = {get_length(TIFFTAG_IMAGEWIDTH), get_length(TIFFTAG_IMAGELENGTH)},
      .bits = get_short(TIFFTAG_BITSPERSAMPLE, 1),
      .sample_count = get_short(TIFFTAG_SAMPLESPERPIXEL, 1),
      .photometric = get_short(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE),
      .is_planar = get_short(TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE};
  CheckImageSize(layout.size, max_pixels);
  layout.block = layout.size;
  if (file.IsTiled()) {
    layout.block = {get_length(TIFFTAG_TILEWIDTH), get_length(TIFFTAG_TILELENGTH)};
    CheckImageSize(layout.block, CountPaddedPixels(layout.size), "a tile of the TIFF image");
  } else if (const int64_t rows = get_length(TIFFTAG_ROWSPERSTRIP); rows > 0) {
    layout.block.height = std::min(rows, layout.size.height);
  }

  const int format = get_short(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  Check<InputError>(
      (format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) && layout.bits <= 16,
      "the TIFF image has signed, floating-point or {}-bit samples, whose range is unknown; "
      "convert it to unsigned samples of at most 16 bits",
      std::max(layout.bits, 32));
  const int color_count = CountColorSamples(layout.photometric);
  const int max_samples = color_count == 1 ? 2 : 6;
  Check<InputError>(layout.sample_count >= color_count && layout.sample_count <= max_samples,
                    "the TIFF image has {} samples per pixel, which is not grey, RGB or CMYK with "
                    "optional alpha",
                    layout.sample_count);
  if (layout.bits >= 8 && get_short(TIFFTAG_COMPRESSION, COMPRESSION_NONE) != COMPRESSION_OJPEG) {
    layout.color_count = color_count;
    layout.is_premultiplied =
        color_count < std::min(layout.sample_count, 4) && file.HasPremultipliedAlpha();
  }
  return layout;
}

/// Sample `index` of `row`. Samples of 9 to 15 bits are packed from the high bit, and are scaled.
uint16_t ReadTiffSample(const std::byte* row, int64_t index, int bits) {
  if (bits == 8) return std::to_integer<uint16_t>(row[index]);
  uint16_t value = 0;
  if (bits == 16) {
    std::memcpy(&value, row + 2 * index, sizeof(value));
    return value;
  }
  for (int64_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
    value = value << 1 | (std::to_integer<int>(row[bit / 8]) >> (7 - bit % 8) & 1);
  }
  return ScaleTo16Bits(value, bits);
}

/// Converts a pixel's stored samples to RGB in place, with Pillow's rounding.
template <class P>
void ConvertTiffPixel(const TiffLayout& layout, P& pixel) {
  constexpr uint32_t kMax = (1U << kSampleBits<P>)-1;
  auto* samples = GetSamples(pixel);
  for (int c = 0; c < std::min(layout.color_count, 3); ++c) {
    uint32_t value = samples[c];
    if (layout.is_premultiplied) {
      const uint32_t alpha = samples[layout.color_count];
      value = alpha == 0 ? 0 : std::min(value * kMax / alpha, kMax);
    }
    if (layout.photometric == PHOTOMETRIC_MINISWHITE) value = kMax - value;
    if (layout.photometric == PHOTOMETRIC_SEPARATED) {
      value = ((kMax - value) * (kMax - samples[3]) + kMax / 2) / kMax;
    }
    samples[c] = value;
  }
  if (layout.color_count == 1) std::fill_n(samples + 1, 2, samples[0]);
}

template <class P>
BasicBitmap<P> ReadTiffSamples(TiffFile& file, const TiffLayout& layout) {
  const auto [width, height] = layout.size;
  const int used_samples = layout.color_count + (layout.is_premultiplied ? 1 : 0);
  const int sample_step = layout.is_planar ? 1 : layout.sample_count;
  const int64_t row_bytes = layout.block_row_bytes();
  std::vector<std::byte> block(row_bytes * layout.block.height);
  BasicBitmap<P> bitmap(layout.size);

  const auto copy_block = [&](int64_t left, int64_t top, int plane) {
    const int64_t row_count = std::min(layout.block.height, height - top);
    const int64_t column_count = std::min(layout.block.width, width - left);
    // The last strip is shorter, whereas tiles are padded.
    file.ReadBlock(left, top, plane,
                   std::span(block).first(file.IsTiled() ? block.size() : row_count * row_bytes));
    for (int64_t y = 0; y < row_count; ++y) {
      for (int64_t x = 0; x < column_count; ++x) {
        auto* samples = GetSamples(*bitmap.At(left + x, top + y)) + plane;
        for (int c = 0; c < std::min(sample_step, used_samples); ++c) {
          samples[c] = ReadTiffSample(&block[y * row_bytes], x * sample_step + c, layout.bits);
        }
      }
    }
  };
  for (int plane = 0; plane < (layout.is_planar ? used_samples : 1); ++plane) {
    for (int64_t top = 0; top < height; top += layout.block.height) {
      for (int64_t left = 0; left < width; left += layout.block.width) copy_block(left, top, plane);
    }
  }
  bitmap.ForEachPixel([&](P& pixel) { ConvertTiffPixel(layout, pixel); });
  return bitmap;
}

}  // namespace

StoredImage OpenTiff(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto tiff = std::make_shared<TiffFile>(file);
  const TiffLayout layout = ReadTiffLayout(*tiff, max_pixels);
  const bool is_16_bit = layout.color_count > 0 && layout.bits > 8;
  const std::optional<int64_t> tag = tiff->FindField<uint16_t>(TIFFTAG_ORIENTATION);

  // The JPEG, WebP and LERC decompressors hold up to three more copies of a block.
  const int64_t block_bytes =
      layout.block.pixel_count() * layout.sample_count * CeilDiv(layout.bits, 8);
  StoredImage image = {
      .size = layout.size,
      .orientation = Orientation::FromTag(tag ? tag : FindXmpOrientation(tiff->GetXmp())),
      .peak_bytes = layout.size.pixel_count() * kPixelBytes * (is_16_bit ? 2 : 1) +
                    4 * block_bytes + std::ssize(file)};
  if (layout.color_count > 0) {
    image.SetDecoder(is_16_bit,
                     [tiff, layout]<class P> { return ReadTiffSamples<P>(*tiff, layout); });
  } else {
    image.decode = [tiff, size = layout.size](const Region& region) {
      const Bitmap bitmap(size);
      tiff->ReadRgba(bitmap.At(0, 0));
      return bitmap.Crop(region);
    };
  }
  return image;
}

}  // namespace catamount
