// The orientation in an image's metadata, by the rules of Pillow's exif_transpose.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace catamount {

/// The transform that makes stored pixels upright. The flips apply before the transpose.
struct Orientation {
  /// From a value of the EXIF orientation tag. No value, or one outside 1 to 8, means upright.
  static Orientation FromTag(std::optional<int64_t> tag);

  bool flip_x = false;
  bool flip_y = false;
  bool transpose = false;
};

inline constexpr std::string_view kExifSignature("Exif\0\0", 6);

/// The orientation tag of an EXIF block of any size, with or without kExifSignature.
std::optional<int64_t> FindExifOrientation(std::string_view exif);

/// The tiff:Orientation property of an XMP packet.
std::optional<int64_t> FindXmpOrientation(std::string_view xmp);

/// EXIF takes precedence over XMP. Either may be empty.
Orientation FindOrientation(std::string_view exif, std::string_view xmp);

/// Returns the orientation in the eXIf chunk or the text chunks of a PNG file. Unlike libpng, it
/// reads the chunks after the pixels without decoding those.
Orientation FindPngOrientation(std::span<const uint8_t> file);

}  // namespace catamount
