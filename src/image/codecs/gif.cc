#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <vector>

#include "image/codecs/codec.h"

namespace catamount {
namespace {

/// Reads the first frame, on a canvas of the logical screen's size.
class GifReader {
 public:
  explicit GifReader(std::span<const uint8_t> file) : rest_(file) {}
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(gif_, nullptr); }

  ImageSize ReadHeader() {
    int error = 0;
    gif_ = DGifOpen(this, OnRead, &error);
    if (gif_ == nullptr) ThrowError(error);
    while (true) {
      GifRecordType type = UNDEFINED_RECORD_TYPE;
      CheckStatus(DGifGetRecordType(gif_, &type));
      if (type == IMAGE_DESC_RECORD_TYPE) break;
      Check<InputError>(type == EXTENSION_RECORD_TYPE, "the GIF image has no frame");
      ReadExtension();
    }
    CheckStatus(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    Check<InputError>(frame.Width > 0 && frame.Height > 0, "the GIF image's first frame is empty");
    return {std::max(gif_->SWidth, frame.Left + frame.Width),
            std::max(gif_->SHeight, frame.Top + frame.Height)};
  }

  Bitmap Decode(ImageSize size) {
    const std::array<Pixel, 256> palette = GetPalette();
    Bitmap canvas(size);
    std::fill_n(canvas.At(0, 0), size.pixel_count(), palette[background_index_]);

    const GifImageDesc& frame = gif_->Image;
    std::vector<GifPixelType> indices(frame.Width);
    const auto read_rows = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        CheckStatus(DGifGetLine(gif_, indices.data(), frame.Width));
        std::ranges::transform(indices, canvas.At(frame.Left, frame.Top + y),
                               [&](GifPixelType index) { return palette[index]; });
      }
    };
    if (frame.Interlace) {
      read_rows(0, 8);
      for (const int step : {8, 4, 2}) read_rows(step / 2, step);
    } else {
      read_rows(0, 1);
    }
    return canvas;
  }

 private:
  void ReadExtension() {
    int code = 0;
    GifByteType* block = nullptr;
    CheckStatus(DGifGetExtension(gif_, &code, &block));
    GraphicsControlBlock control;
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK) {
      background_index_ = std::max(control.TransparentColor, 0);
    }
    while (block != nullptr) CheckStatus(DGifGetExtensionNext(gif_, &block));
  }

  /// Without a color table, an index is a grey value.
  std::array<Pixel, 256> GetPalette() const {
    const ColorMapObject* table =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    std::array<Pixel, 256> palette{};
    for (int i = 0; i < (table != nullptr ? table->ColorCount : 256); ++i) {
      const auto grey = static_cast<GifByteType>(i);
      const auto [red, green, blue] =
          table != nullptr ? table->Colors[i] : GifColorType{grey, grey, grey};
      std::ranges::copy(std::array{red, green, blue}, GetBytes(&palette[i]));
    }
    return palette;
  }

  void CheckStatus(int status) const {
    if (status != GIF_OK) ThrowError(gif_->Error);
  }

  [[noreturn]] void ThrowError(int error) const {
    Check<InputError>(!is_truncated_, "the GIF image is truncated");
    const char* message = GifErrorString(error);
    Fail<InputError>("cannot decode the GIF image: {}", message != nullptr ? message : "bad data");
  }

  static int OnRead(GifFileType* gif, GifByteType* data, int size) {
    auto& self = *static_cast<GifReader*>(gif->UserData);
    self.is_truncated_ = size > std::ssize(self.rest_);
    if (self.is_truncated_) return 0;
    std::copy_n(self.rest_.data(), size, data);
    self.rest_ = self.rest_.subspan(size);
    return size;
  }

  std::span<const uint8_t> rest_;
  bool is_truncated_ = false;
  /// Fills the canvas around the frame. As in Pillow, it is the transparent index, or else 0.
  int background_index_ = 0;
  GifFileType* gif_ = nullptr;
};

}  // namespace

StoredImage OpenGif(std::span<const uint8_t> file, int64_t max_pixels) {
  const auto reader = std::make_shared<GifReader>(file);
  const ImageSize size = reader->ReadHeader();
  CheckImageSize(size, max_pixels);
  return {
      .size = size,
      .peak_bytes = size.pixel_count() * kPixelBytes,
      .decode = [reader, size](const Region& region) { return reader->Decode(size).Crop(region); }};
}

}  // namespace catamount
