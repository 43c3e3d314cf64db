#include <png.h>
#include <zlib.h>

#include <cctype>
#include <charconv>
#include <string>

#include "image/codecs/codec.h"
#include "image/orientation.h"

namespace catamount {
namespace {

/// Pillow's limit on a decompressed text chunk. Text after it is not searched.
constexpr size_t kMaxPngTextBytes = size_t{1} << 20;

struct PngChunk {
  std::string_view type;
  std::string_view data;
};

/// Returns `text` after its first `count` occurrences of `terminator`, or "" if it has fewer.
std::string_view SkipFields(std::string_view text, char terminator, int count) {
  for (int i = 0; i < count; ++i) {
    const size_t end = text.find(terminator);
    text = end == std::string_view::npos ? "" : text.substr(end + 1);
  }
  return text;
}

/// The text of a tEXt, zTXt or iTXt chunk, or the data of any other.
std::string ReadChunkValue(const PngChunk& chunk) {
  if (!chunk.type.ends_with("Xt")) return std::string(chunk.data);
  std::string_view value = SkipFields(chunk.data, '\0', 1);
  if (chunk.type == "tEXt") return std::string(value);
  if (value.size() < 2) return {};
  const bool is_compressed = chunk.type == "zTXt" || value[0] != 0;
  // iTXt has a compression flag, the method, a language and a translated keyword.
  value = chunk.type == "zTXt" ? value.substr(1) : SkipFields(value.substr(2), '\0', 2);
  if (!is_compressed) return std::string(value);

  std::string text(kMaxPngTextBytes, '\0');
  uLongf size = text.size();
  uncompress(reinterpret_cast<Bytef*>(text.data()), &size,
             reinterpret_cast<const Bytef*>(value.data()), value.size());
  text.resize(size);
  return text;
}

/// Decodes ImageMagick's format: an empty line, the name, the length, and lines of hex digits.
std::string DecodeRawProfile(std::string_view profile) {
  std::string digits(SkipFields(profile, '\n', 3));
  std::erase_if(digits, [](unsigned char c) { return std::isspace(c) != 0; });
  std::string bytes;
  for (size_t i = 0; i + 1 < digits.size(); i += 2) {
    uint8_t byte = 0;
    std::from_chars(&digits[i], &digits[i + 2], byte, 16);
    bytes += static_cast<char>(byte);
  }
  return bytes;
}

}  // namespace

Orientation FindPngOrientation(std::span<const uint8_t> file) {
  constexpr size_t kSignatureBytes = 8;
  constexpr size_t kFramingBytes = 12;  // The length, the type and the checksum.
  PngChunk exif;
  PngChunk raw_profile;
  PngChunk xmp;
  for (size_t offset = kSignatureBytes; offset + kFramingBytes <= file.size();) {
    const size_t size = png_get_uint_32(&file[offset]);
    const std::string_view rest = AsText(file).substr(offset);
    const PngChunk chunk = {rest.substr(4, 4), rest.substr(8, size)};
    if (chunk.type == "IEND") break;
    if (chunk.type == "eXIf") exif = chunk;
    if (chunk.type == "tEXt" || chunk.type == "zTXt" || chunk.type == "iTXt") {
      const std::string_view keyword = chunk.data.substr(0, chunk.data.find('\0'));
      if (keyword == "exif") exif = chunk;
      if (keyword == "Raw profile type exif") raw_profile = chunk;
      if (keyword == "XML:com.adobe.xmp") xmp = chunk;
    }
    offset += kFramingBytes + size;
  }
  return FindOrientation(
      exif.type.empty() ? DecodeRawProfile(ReadChunkValue(raw_profile)) : ReadChunkValue(exif),
      ReadChunkValue(xmp));
}

}  // namespace catamount
