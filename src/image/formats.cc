// Detects image formats by extension and by signature.
#include <algorithm>
#include <array>

#include "base/text.h"
#include "catamount/image.h"
#include "image/codecs/codec.h"

namespace catamount {
namespace {

using namespace std::string_view_literals;

constexpr auto kImageExtensions = std::to_array<std::string_view>(
    {".apng", ".avif",  ".avifs", ".bmp", ".dib",  ".gif",  ".heic", ".heif",
     ".hif",  ".jfi",   ".jfif",  ".jif", ".jpe",  ".jpeg", ".jpg",  ".mpo",
     ".pjp",  ".pjpeg", ".png",   ".tif", ".tiff", ".webp"});

using OpenFunction = StoredImage (*)(std::span<const uint8_t> file, int64_t max_pixels);

bool HasTextAt(std::string_view header, size_t offset, std::string_view text) {
  return header.size() >= offset && header.substr(offset).starts_with(text);
}

/// Whether the `ftyp` box that starts an ISO base media file lists one of `brands`.
bool HasBrand(std::string_view header, std::initializer_list<std::string_view> brands) {
  if (!header.starts_with("\0\0\0"sv) || !HasTextAt(header, 4, "ftyp")) return false;
  const std::string_view box = header.substr(0, static_cast<uint8_t>(header[3]));
  for (size_t offset = 8; offset < box.size(); offset += 4) {
    if (std::ranges::count(brands, box.substr(offset, 4)) > 0) return true;
  }
  return false;
}

/// Returns null if the signature is unknown.
OpenFunction FindCodec(std::span<const std::byte> file) {
  const std::string_view header(reinterpret_cast<const char*>(file.data()),
                                std::min(file.size(), kImageSignatureBytes));
  if (header.starts_with("\xff\xd8\xff")) return OpenJpeg;
  if (header.starts_with("\x89PNG")) return OpenPng;
  if (header.starts_with("RIFF") && HasTextAt(header, 8, "WEBP")) return OpenWebp;
  if (header.starts_with("GIF87a") || header.starts_with("GIF89a")) return OpenGif;
  // The size of the information header, at offset 14, is below 256.
  if (header.starts_with("BM") && HasTextAt(header, 15, "\0\0\0"sv)) return OpenBmp;
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (header.starts_with(signature)) return OpenTiff;
  }
  if (HasBrand(header, {"avif", "avis"})) return OpenAvif;
  if (HasBrand(header, {"heic", "heix", "heim", "heis", "mif1"})) return OpenHeic;
  return nullptr;
}

}  // namespace

bool HasImageExtension(const std::filesystem::path& path) {
  return std::ranges::count(kImageExtensions, ToLowerCase(path.extension().string())) > 0;
}

bool HasImageSignature(std::span<const std::byte> header) {
  const OpenFunction open = FindCodec(header);
  return open != nullptr && open != OpenTiff;
}

StoredImage OpenImage(std::span<const std::byte> file, int64_t max_pixels) {
  Check<InputError>(!file.empty(), "the image is empty");
  const OpenFunction open = FindCodec(file);
  Check<InputError>(open != nullptr, "not a {} image", kImageFormatNames);
  return open({reinterpret_cast<const uint8_t*>(file.data()), file.size()}, max_pixels);
}

}  // namespace catamount
