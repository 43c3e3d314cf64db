// Generating and encoding test images.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "catamount/image.h"
#include "image/bitmap.h"

namespace catamount::testing {

/// Rows of interleaved 8-bit samples.
struct Samples {
  int width = 0;
  int height = 0;
  int channels = 3;
  std::vector<uint8_t> values;

  uint8_t at(int64_t x, int64_t y, int c) const { return values[(y * width + x) * channels + c]; }
  bool operator==(const Samples&) const = default;
};

/// Returns the samples that `value(x, y, channel)` generates.
template <class Value>
Samples Generate(int width, int height, int channels, Value value) {
  Samples samples = {width, height, channels};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < channels; ++c) {
        samples.values.push_back(static_cast<uint8_t>(value(x, y, c)));
      }
    }
  }
  return samples;
}

Samples MakeNoise(int width, int height, int channels = 3);
Samples MakeSolid(int width, int height, const std::vector<int>& colour);
Samples Crop(const Samples& samples, const Region& region);
/// Returns the maximum difference between two images' samples, or 256 if their sizes differ.
int GetMaxDifference(const Samples& a, const Samples& b);

/// An EXIF block, without its signature, that holds only an orientation.
std::string MakeExif(int orientation, bool big_endian = false);

struct JpegOptions {
  bool progressive = false;
  bool ycck = false;  ///< For four channels, which otherwise stay CMYK.
  int sampling_x = 1;
  int sampling_y = 1;
  std::string exif;
};
std::string EncodeJpeg(const Samples& samples, const JpegOptions& options = {});

struct PngOptions {
  int depth = 8;  ///< At 16 each sample is the high byte; below 8 it must fit.
  bool interlaced = false;
  std::vector<uint8_t> palette;  ///< RGB triples, of which the first is transparent.
  std::string exif;
  bool exif_last = false;
};
std::string EncodePng(const Samples& samples, const PngOptions& options = {});

/// A lossless file of three or four channels.
std::string EncodeWebp(const Samples& samples, const std::string& exif = {});

inline std::span<const std::byte> AsBytes(const std::string& file) {
  return std::as_bytes(std::span(file));
}

/// Applies the preset `raw` with `options` for a uint8 input of `size`, dynamic by default.
Samples Preprocess(const std::string& file, PreprocessOptions options = {},
                   ImageSize size = {-1, -1});

}  // namespace catamount::testing
