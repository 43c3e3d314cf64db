#include <webp/decode.h>
#include <webp/demux.h>

#include "image/codecs/codec.h"

namespace catamount {
namespace {

void CheckDecoded(bool decoded) {
  Check<InputError>(decoded, "the WebP image is truncated or damaged");
}

/// The contents of a chunk, within the file's bytes. Empty if there is none.
std::string_view FindWebpChunk(const WebPDemuxer* container, const char* type) {
  WebPChunkIterator chunk;
  if (WebPDemuxGetChunk(container, type, 1, &chunk) == 0) return {};
  const std::string_view contents = AsText({chunk.chunk.bytes, chunk.chunk.size});
  WebPDemuxReleaseChunkIterator(&chunk);
  return contents;
}

// The animation decoder reads a still image as one frame, so it handles both kinds. libwebp's own
// cropping is not used, because it changes the chroma at the edges of the crop.
Bitmap DecodeWebp(const WebPData& data, ImageSize size) {
  const std::shared_ptr<WebPAnimDecoder> decoder(WebPAnimDecoderNew(&data, nullptr),
                                                 WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  CheckDecoded(decoder != nullptr && WebPAnimDecoderGetInfo(decoder.get(), &canvas) != 0);
  CheckDecodedSize({canvas.canvas_width, canvas.canvas_height}, size);
  uint8_t* rgba = nullptr;
  int timestamp = 0;
  CheckDecoded(WebPAnimDecoderGetNext(decoder.get(), &rgba, &timestamp) != 0);
  return {size, std::shared_ptr<void>(decoder, rgba)};
}

}  // namespace

StoredImage OpenWebp(std::span<const uint8_t> file, int64_t max_pixels) {
  int width = 0;
  int height = 0;
  CheckDecoded(WebPGetInfo(file.data(), file.size(), &width, &height) != 0);
  const ImageSize size = {width, height};
  CheckImageSize(size, max_pixels);

  const WebPData data = {file.data(), file.size()};
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> container(WebPDemux(&data),
                                                                           WebPDemuxDelete);
  CheckDecoded(container != nullptr);
  return {
      .size = size,
      .orientation = FindOrientation(FindWebpChunk(container.get(), "EXIF"),
                                     FindWebpChunk(container.get(), "XMP ")),
      // Two canvases, the lossless decoder's pixels, and its transforms or an alpha plane.
      .peak_bytes = size.pixel_count() * (3 * kPixelBytes + 2),
      .decode = [data, size](const Region& region) { return DecodeWebp(data, size).Crop(region); }};
}

}  // namespace catamount
