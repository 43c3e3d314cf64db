// stb_image unpacks the pixels. It misreads several header versions, does not check palette indices
// or the file's length, and has no run-length decoder. It is therefore given a file with a
// canonical header, a full palette and uncompressed rows.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_LINEAR
#define STBI_NO_STDIO
#define STBI_ONLY_BMP
#include <stb/stb_image.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <vector>

#include "base/byte_reader.h"
#include "base/integer.h"
#include "image/codecs/codec.h"

namespace catamount {
namespace {

enum class BmpCompression : uint32_t { kNone, kRle8, kRle4, kBitFields };

constexpr size_t kBmpFileHeaderBytes = 14;
constexpr uint32_t kBmpCoreHeaderBytes = 12;
constexpr uint32_t kBmpInfoHeaderBytes = 40;
constexpr uint32_t kBmpV4HeaderBytes = 108;

#pragma pack(push, 1)
/// BITMAPFILEHEADER, BITMAPV4HEADER and a palette.
struct BmpHeader {
  bool is_run_length() const {
    return compression == BmpCompression::kRle8 || compression == BmpCompression::kRle4;
  }
  ImageSize size() const { return {width, std::abs(int64_t{height})}; }
  int64_t row_bytes() const { return CeilDiv(int64_t{width} * bit_count, int64_t{8}); }
  int64_t row_stride() const { return RoundUp(row_bytes(), int64_t{4}); }

  std::array<char, 10> signature = {'B', 'M'};
  uint32_t pixel_offset = 0;
  uint32_t info_bytes = kBmpV4HeaderBytes;
  int32_t width = 0;
  int32_t height = 0;  ///< Negative if the first row is the top one.
  uint16_t plane_count = 1;
  uint16_t bit_count = 0;
  BmpCompression compression = BmpCompression::kNone;
  std::array<std::byte, 20> unused_counts{};
  std::array<std::byte, 12> color_masks{};
  std::array<std::byte, 56> unused_color_space{};
  std::array<std::array<std::byte, 4>, 256> palette{};
};
#pragma pack(pop)

struct BmpFile {
  BmpHeader header;
  std::span<const std::byte> pixels;
};

BmpFile ParseBmp(std::span<const std::byte> file) {
  BmpHeader header;
  ByteReader<InputError> reader(file);
  reader.ReadBytes(header.signature.size());
  size_t pixel_offset = reader.Read<uint32_t>();
  const auto info_bytes = reader.Read<uint32_t>();
  const bool is_core = info_bytes == kBmpCoreHeaderBytes;
  Check<InputError>(is_core || info_bytes >= kBmpInfoHeaderBytes,
                    "a header of {} bytes is not supported", info_bytes);
  header.width = is_core ? reader.Read<uint16_t>() : reader.Read<int32_t>();
  header.height = is_core ? reader.Read<uint16_t>() : reader.Read<int32_t>();
  reader.Read<uint16_t>();
  const auto bit_count = reader.Read<uint16_t>();
  const auto compression = is_core ? BmpCompression::kNone : reader.Read<BmpCompression>();
  const bool is_indexed = bit_count == 1 || bit_count == 4 || bit_count == 8;
  const bool is_packed = bit_count == 16 || bit_count == 32;
  Check<InputError>(
      (compression == BmpCompression::kNone && (is_indexed || is_packed || bit_count == 24)) ||
          (compression == BmpCompression::kRle8 && bit_count == 8) ||
          (compression == BmpCompression::kRle4 && bit_count == 4) ||
          (compression == BmpCompression::kBitFields && (is_packed || bit_count == 24)),
      "compression {} with {} bits per pixel is not supported", static_cast<uint32_t>(compression),
      bit_count);
  header.bit_count = bit_count;
  header.compression = bit_count == 24 ? BmpCompression::kNone : compression;

  size_t color_count = 0;
  if (!is_core) {
    reader.ReadBytes(12);
    color_count = reader.Read<uint32_t>();
    reader.ReadBytes(4);
  }
  if (compression == BmpCompression::kBitFields) {
    std::ranges::copy(reader.ReadBytes(header.color_masks.size()), header.color_masks.begin());
  }
  const auto skip_to = [&](size_t offset) {
    reader = ByteReader<InputError>(file);
    reader.ReadBytes(offset);
  };
  if (is_indexed) {
    const size_t palette_offset = kBmpFileHeaderBytes + info_bytes;
    const size_t entry_bytes = is_core ? 3 : 4;
    const size_t max_colors = size_t{1} << bit_count;
    color_count = color_count == 0 ? max_colors : std::min(color_count, max_colors);
    // Some writers leave the palette out of the offset.
    if (pixel_offset <= palette_offset) pixel_offset = palette_offset + color_count * entry_bytes;
    skip_to(palette_offset);
    for (size_t i = 0; i < std::min(color_count, (pixel_offset - palette_offset) / entry_bytes);
         ++i) {
      std::ranges::copy(reader.ReadBytes(entry_bytes), header.palette[i].begin());
    }
  }
  skip_to(pixel_offset);
  return {header, reader.remaining()};
}

/// Expands RLE8 or RLE4 `data` into `rows` of one byte per pixel. Skipped pixels are not written.
void ExpandRuns(std::span<const std::byte> data, bool is_rle4, ImageSize size, int64_t row_stride,
                std::span<std::byte> rows) {
  enum Escape : uint8_t { kEndOfLine, kEndOfBitmap, kDelta };
  ByteReader<InputError> reader(data);
  int64_t x = 0;
  int64_t y = 0;
  const auto append_pixel = [&](std::byte packed, int index) {
    if (is_rle4) packed = index % 2 == 0 ? packed >> 4 : packed & std::byte{15};
    if (x < size.width) rows[y * row_stride + x++] = packed;
  };
  while (y * size.width + x < size.width * size.height && y < size.height) {
    const auto count = reader.Read<uint8_t>();
    const auto value = reader.Read<uint8_t>();
    if (count > 0) {
      for (int i = 0; i < count; ++i) append_pixel(std::byte{value}, i);
    } else if (value == kEndOfLine) {
      x = 0;
      ++y;
    } else if (value == kEndOfBitmap) {
      return;
    } else if (value == kDelta) {
      x += reader.Read<uint8_t>();
      y += reader.Read<uint8_t>();
    } else {
      const int pixels_per_byte = is_rle4 ? 2 : 1;
      const auto literals = reader.ReadBytes(RoundUp(CeilDiv(value, pixels_per_byte), 2));
      for (int i = 0; i < value; ++i) append_pixel(literals[i / pixels_per_byte], i);
    }
  }
}

std::vector<std::byte> MakeCanonicalBmp(const BmpFile& file) {
  BmpHeader header = file.header;
  if (header.is_run_length()) {
    header.bit_count = 8;
    header.compression = BmpCompression::kNone;
  }
  header.pixel_offset =
      header.bit_count <= 8 ? sizeof(header) : kBmpFileHeaderBytes + kBmpV4HeaderBytes;
  const ImageSize size = header.size();
  const size_t pixel_bytes = header.row_stride() * size.height;
  const size_t last_row_padding = header.row_stride() - header.row_bytes();
  Check<InputError>(
      file.header.is_run_length() || file.pixels.size() + last_row_padding >= pixel_bytes,
      "it is truncated: expected {} bytes of pixels, but found {}", pixel_bytes,
      file.pixels.size());

  std::vector<std::byte> canonical(header.pixel_offset + pixel_bytes);
  std::ranges::copy(std::as_bytes(std::span(&header, 1)).first(header.pixel_offset),
                    canonical.begin());
  const std::span rows = std::span(canonical).last(pixel_bytes);
  if (file.header.is_run_length()) {
    ExpandRuns(file.pixels, file.header.bit_count == 4, size, header.row_stride(), rows);
  } else {
    std::ranges::copy(file.pixels.first(std::min(file.pixels.size(), pixel_bytes)), rows.begin());
  }
  return canonical;
}

Bitmap DecodeBmp(const BmpFile& file) {
  const std::vector<std::byte> canonical = MakeCanonicalBmp(file);
  int width = 0;
  int height = 0;
  const std::shared_ptr<void> pixels(
      stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(canonical.data()),
                            static_cast<int>(canonical.size()), &width, &height, nullptr,
                            STBI_rgb_alpha),
      stbi_image_free);
  if (pixels == nullptr) Fail<InputError>("{}", stbi_failure_reason());
  return {{width, height}, pixels};
}

}  // namespace

StoredImage OpenBmp(std::span<const uint8_t> file, int64_t max_pixels) {
  static constexpr std::string_view kContext = "cannot decode the BMP image";
  const BmpFile bmp = WithErrorContext(kContext, [&] { return ParseBmp(std::as_bytes(file)); });
  const ImageSize size = bmp.header.size();
  CheckImageSize(size, max_pixels);
  const int64_t canonical_bytes_per_pixel = CeilDiv(bmp.header.bit_count, 8);
  return {.size = size,
          .peak_bytes = size.pixel_count() * (kPixelBytes + canonical_bytes_per_pixel),
          .decode = [bmp](const Region& region) {
            return WithErrorContext(kContext, [&] { return DecodeBmp(bmp); }).Crop(region);
          }};
}

}  // namespace catamount
