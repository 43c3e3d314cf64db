#include "image/orientation.h"

#include <algorithm>

#include "base/text.h"

namespace catamount {

Orientation Orientation::FromTag(std::optional<int64_t> tag) {
  return {.flip_x = tag == 2 || tag == 3 || tag == 7 || tag == 8,
          .flip_y = tag == 3 || tag == 4 || tag == 6 || tag == 7,
          .transpose = tag >= 5 && tag <= 8};
}

// libexif reads only the first 64 KiB of a block, and the directory may lie after that.
std::optional<int64_t> FindExifOrientation(std::string_view exif) {
  constexpr size_t kHeaderBytes = 8;
  constexpr size_t kEntryBytes = 12;
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kShort = 3;
  constexpr uint32_t kLong = 4;
  constexpr uint32_t kSignedShort = 8;
  constexpr uint32_t kSignedLong = 9;

  while (exif.starts_with(kExifSignature)) exif.remove_prefix(kExifSignature.size());
  const bool is_big_endian = exif.starts_with("MM");
  if (exif.size() < kHeaderBytes || !(is_big_endian || exif.starts_with("II"))) return std::nullopt;
  const auto read_integer = [&](size_t offset, size_t size) {
    uint32_t value = 0;
    for (size_t i = 0; i < size; ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (is_big_endian ? i : size - 1 - i)]);
    }
    return value;
  };

  const size_t directory = read_integer(4, 4);
  if (directory + 2 > exif.size()) return std::nullopt;
  const size_t end =
      std::min(directory + 2 + read_integer(directory, 2) * kEntryBytes, exif.size());
  std::optional<int64_t> orientation;
  for (size_t entry = directory + 2; entry + kEntryBytes <= end; entry += kEntryBytes) {
    if (read_integer(entry, 2) != kOrientationTag) continue;
    const uint32_t type = read_integer(entry + 2, 2);
    if (type == kShort || type == kSignedShort) orientation = read_integer(entry + 8, 2);
    if (type == kLong || type == kSignedLong) orientation = read_integer(entry + 8, 4);
  }
  return orientation;
}

std::optional<int64_t> FindXmpOrientation(std::string_view xmp) {
  // The property is written as an attribute or as an element.
  for (const std::string_view prefix : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t offset = xmp.find(prefix);
    if (offset == std::string_view::npos) continue;
    if (const auto tag = ParseNumber<int64_t>(xmp.substr(offset + prefix.size(), 1))) return tag;
  }
  return std::nullopt;
}

Orientation FindOrientation(std::string_view exif, std::string_view xmp) {
  const std::optional<int64_t> tag = FindExifOrientation(exif);
  return Orientation::FromTag(tag ? tag : FindXmpOrientation(xmp));
}

}  // namespace catamount
