#include "test_images.h"

#include <png.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <random>

#include "image/codecs/codec.h"
#include "image/prepare.h"

// It needs <cstdio> first.
#include <jpeglib.h>

namespace catamount::testing {
namespace {

const uint8_t* AsUnsignedBytes(const std::string& text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

std::vector<uint8_t*> GetRowPointers(std::vector<uint8_t>& values, int height) {
  std::vector<uint8_t*> rows(height);
  for (int y = 0; y < height; ++y) rows[y] = &values[y * (values.size() / height)];
  return rows;
}

}  // namespace

Samples MakeNoise(int width, int height, int channels) {
  std::mt19937 random(width * 1000 + height);
  return Generate(width, height, channels, [&](int, int, int) { return random(); });
}

Samples MakeSolid(int width, int height, const std::vector<int>& colour) {
  return Generate(width, height, static_cast<int>(colour.size()),
                  [&](int, int, int c) { return colour[c]; });
}

Samples Crop(const Samples& samples, const Region& region) {
  return Generate(
      static_cast<int>(region.width), static_cast<int>(region.height), samples.channels,
      [&](int x, int y, int c) { return samples.at(region.left + x, region.top + y, c); });
}

int GetMaxDifference(const Samples& a, const Samples& b) {
  if (a.width != b.width || a.height != b.height || a.channels != b.channels) return 256;
  int distance = 0;
  for (size_t i = 0; i < a.values.size(); ++i) {
    distance = std::max(distance, std::abs(a.values[i] - b.values[i]));
  }
  return distance;
}

std::string MakeExif(int orientation, bool big_endian) {
  std::string exif = big_endian ? "MM" : "II";
  // Values and their sizes: the TIFF header, a directory of one SHORT, and no next directory.
  const std::vector<std::pair<int, int>> fields = {
      {42, 2}, {8, 4}, {1, 2}, {0x0112, 2}, {3, 2}, {1, 4}, {orientation, 2}, {0, 2}, {0, 4}};
  for (const auto& [value, size] : fields) {
    for (int i = 0; i < size; ++i) {
      exif += static_cast<char>(value >> 8 * (big_endian ? size - 1 - i : i));
    }
  }
  return exif;
}

std::string EncodeJpeg(const Samples& samples, const JpegOptions& options) {
  jpeg_compress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_compress(&jpeg);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_width = samples.width;
  jpeg.image_height = samples.height;
  jpeg.input_components = samples.channels;
  jpeg.in_color_space =
      std::array{JCS_GRAYSCALE, JCS_UNKNOWN, JCS_RGB, JCS_CMYK}[samples.channels - 1];
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (options.ycck) jpeg_set_colorspace(&jpeg, JCS_YCCK);
  jpeg.comp_info[0].h_samp_factor = options.sampling_x;
  jpeg.comp_info[0].v_samp_factor = options.sampling_y;
  if (options.progressive) jpeg_simple_progression(&jpeg);

  jpeg_start_compress(&jpeg, TRUE);
  if (!options.exif.empty()) {
    const std::string marker = std::string(kExifSignature) + options.exif;
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, AsUnsignedBytes(marker), marker.size());
  }
  std::vector<uint8_t> values = samples.values;
  jpeg_write_scanlines(&jpeg, GetRowPointers(values, samples.height).data(), samples.height);
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string file(bytes, bytes + size);
  std::free(bytes);
  return file;
}

std::string EncodePng(const Samples& samples, const PngOptions& options) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  // NOLINTNEXTLINE(readability-non-const-parameter): libpng fixes the signature.
  const auto append = [](png_structp writer, png_bytep data, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(writer))->append(data, data + size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  constexpr std::array kTypes = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGBA};
  png_set_IHDR(png, info, samples.width, samples.height, options.depth,
               options.palette.empty() ? kTypes[samples.channels - 1] : PNG_COLOR_TYPE_PALETTE,
               options.interlaced ? PNG_INTERLACE_ADAM7 : PNG_INTERLACE_NONE, 0, 0);
  png_set_gAMA(png, info, 1.0);  // A reader that applied it would change every value.
  if (!options.palette.empty()) {
    png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(options.palette.data()),
                 static_cast<int>(options.palette.size() / 3));
    const png_byte alpha = 0;
    png_set_tRNS(png, info, &alpha, 1, nullptr);
  }
  const auto write_exif = [&](bool last) {
    if (options.exif.empty() || options.exif_last != last) return;
    png_write_chunk(png, AsUnsignedBytes("eXIf"), AsUnsignedBytes(options.exif),
                    options.exif.size());
  };

  std::vector<uint8_t> values;
  for (const uint8_t value : samples.values) {
    values.push_back(value);
    if (options.depth == 16) values.push_back(0xc0);
  }
  png_write_info(png, info);
  write_exif(false);
  png_set_packing(png);
  png_write_image(png, GetRowPointers(values, samples.height).data());
  write_exif(true);
  png_write_end(png, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

std::string EncodeWebp(const Samples& samples, const std::string& exif) {
  const auto encode = samples.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  uint8_t* bytes = nullptr;
  const size_t size = encode(samples.values.data(), samples.width, samples.height,
                             samples.width * samples.channels, &bytes);
  WebPData data = {bytes, size};
  WebPMux* mux = WebPMuxCreate(&data, 1);
  WebPDataClear(&data);
  const WebPData chunk = {AsUnsignedBytes(exif), exif.size()};
  if (!exif.empty()) WebPMuxSetChunk(mux, "EXIF", &chunk, 1);
  WebPMuxAssemble(mux, &data);
  WebPMuxDelete(mux);
  std::string file(data.bytes, data.bytes + data.size);
  WebPDataClear(&data);
  return file;
}

Samples Preprocess(const std::string& file, PreprocessOptions options, ImageSize size) {
  options.insert({{"preset", "raw"}, {"layout", "nhwc"}});
  const Tensor tensor =
      PrepareImage(AsBytes(file), Preprocessing::FromOptions(options),
                   {DType::kUint8, {size.height, size.width, ImageInput::kDynamic}})
          .tensor;
  const auto length = [&](int axis) { return static_cast<int>(tensor.shape()[axis]); };
  const std::span<const uint8_t> values = tensor.values<uint8_t>();
  return {length(1), length(0), length(2), {values.begin(), values.end()}};
}

}  // namespace catamount::testing
