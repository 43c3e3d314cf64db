#include <png.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

#include "image/codecs/codec.h"

namespace catamount {
namespace {

class PngReader {
 public:
  explicit PngReader(std::span<const uint8_t> file)
      : rest_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, OnError, OnWarning)),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  ImageSize ReadHeader(int64_t max_pixels) {
    Check<Error>(info_ != nullptr, "could not start libpng");
    CallLibpng([&] {
      png_set_read_fn(png_, this, OnRead);
      // CheckImageSize applies the limits, with a message that states them.
      png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
      // libpng skips the metadata chunks. FindPngOrientation reads those that matter.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
    });
    const ImageSize size = {png_get_image_width(png_, info_), png_get_image_height(png_, info_)};
    CheckImageSize(size, max_pixels);
    return size;
  }

  bool Is16Bit() const { return png_get_bit_depth(png_, info_) == 16; }

  template <class P>
  BasicBitmap<P> Decode(ImageSize size) {
    BasicBitmap<P> bitmap(size);
    std::vector<png_bytep> rows(size.height);
    for (int64_t y = 0; y < size.height; ++y)
      rows[y] = reinterpret_cast<png_bytep>(bitmap.At(0, y));
    CallLibpng([&] {
      png_set_expand(png_);
      png_set_swap(png_);  // 16-bit samples are stored big-endian.
      png_set_gray_to_rgb(png_);
      png_set_filler(png_, 0, PNG_FILLER_AFTER);
      png_read_image(png_, rows.data());
      png_read_end(png_, info_);
    });
    return bitmap;
  }

 private:
  // libpng reports errors by a longjmp to here, so `calls` must own no object with a destructor.
  template <class Calls>
  void CallLibpng(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      Check<InputError>(!is_truncated_, "the PNG image is truncated");
      Fail<InputError>("cannot decode the PNG image: {}", message_.data());
    }
    calls();
  }

  static void OnRead(png_structp png, png_bytep data, size_t size) {
    auto& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.is_truncated_ = size > self.rest_.size();
    if (self.is_truncated_) png_longjmp(png, 1);
    std::copy_n(self.rest_.data(), size, data);
    self.rest_ = self.rest_.subspan(size);
  }

  static void OnError(png_structp png, png_const_charp message) {
    auto& self = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void OnWarning(png_structp /*png*/, png_const_charp /*message*/) {}

  std::span<const uint8_t> rest_;
  bool is_truncated_ = false;
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage OpenPng(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto reader = std::make_shared<PngReader>(file);
  const ImageSize size = reader->ReadHeader(max_pixels);
  StoredImage image = {
      .size = size,
      .orientation = FindPngOrientation(file),
      .peak_bytes = size.pixel_count() * kPixelBytes * (reader->Is16Bit() ? 2 : 1)};
  image.SetDecoder(reader->Is16Bit(), [reader, size]<class P> { return reader->Decode<P>(size); });
  return image;
}

}  // namespace catamount
